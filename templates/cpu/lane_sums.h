// Adds up the lanes of four vectors at once, which takes fewer shuffles than one at a time.
#include "cpu/vector_access.h"

template <int size>
KILN_INLINE Vector add_blocks(Vector a, Vector b) {
  return shuffled<Blocks<size, false>>(a, b) + shuffled<Blocks<size, true>>(a, b);
}

template <int size>
KILN_INLINE Vector fold_quads(Vector x) {
  if constexpr (size >= lanes) {
    return x;
  } else {
    return fold_quads<2 * size>(x + shuffled<Swapped<size>>(x, x));
  }
}

// Writes the sum of each vector's lanes, `step` apart.
template <int count = lanes>
KILN_INLINE void sum_four(Sum* to, i64 step, const Vector (&x)[4]) {
  if constexpr (count < 4) {
    for (int j = 0; j < 4; ++j) to[j * step] = sum_of_lanes(x[j]);
  } else {
    const Vector all =
        fold_quads<4>(add_blocks<(count < 4 ? 1 : 2)>(add_blocks<1>(x[0], x[1]), add_blocks<1>(x[2], x[3])));
    KILN_UNROLL
    for (int j = 0; j < 4; ++j) to[j * step] = all[j];
  }
}
