// The input of a quantised product, rounded to integers in the same groups as the weight.
#include "arguments/quantised.h"
#include "cpu/matmul_result.h"
#include "cpu/short_dot.h"

// A weight's byte is multiplied where it stands in the high half of 16 bits. With this limit, a group's sum
// of 32 such products fits in 32 bits.
constexpr int largest_input = 2047;
static_assert(i64(quantised_group) * 127 * 256 * largest_input < i64(1) << 31);

// Word p holds elements p and p + 16.
struct InputGroup {
  i32 words[quantised_group / 2];
  // It includes the weights' factor of 256.
  f32 scale;
};

KILN_INLINE Ints larger(Ints a, Ints b) {
  const Ints is_first = a > b;
  return (a & is_first) | (b & ~is_first);
}

template <int size = lanes / 2>
KILN_INLINE Ints largest_in_every_lane(Ints x) {
  if constexpr (size == 0) {
    return x;
  } else {
    return largest_in_every_lane<size / 2>(larger(x, Ints(shuffled<Swapped<size>>(Vector(x), Vector(x)))));
  }
}

template <class T>
KILN_INLINE void quantise_input_group(InputGroup& to, const T* from) {
  constexpr int vectors = quantised_group / lanes;
  Vector elements[vectors];
  // As integers, NaN is the largest of all. The floor keeps the inverse finite.
  Ints magnitudes = Ints(broadcast(0x1p-116f));
  KILN_UNROLL
  for (int j = 0; j < vectors; ++j) {
    elements[j] = load_vector(from + j * lanes);
    magnitudes = larger(magnitudes, Ints(elements[j]) & 0x7fffffff);
  }
  const Vector largest = Vector(largest_in_every_lane(magnitudes));
  to.scale = largest[0] < infinity() ? largest[0] * (1.0f / (largest_input * 256)) : not_a_number();
  const Vector inverse = f32(largest_input) / largest;
  // The sum's last place is 1, so its low bits are the nearest integer.
  const auto rounded = [&](int j) KILN_LAMBDA { return Ints(elements[j] * inverse + 0x1.8p23f); };
  KILN_UNROLL
  for (int j = 0; j < vectors / 2; ++j)
    put_bytes(to.words + j * lanes, (rounded(j) & 0xffff) | rounded(j + vectors / 2) << 16);
}

// The rows of a group follow each other in `to`.
__attribute__((noinline)) static void quantise_rows(InputGroup* to, const Element* from, Steps steps,
                                                    int rows, int depth) {
  for (int i = 0; i < rows; ++i) {
    InputGroup* group = to + i;
    for (int p = 0; p < depth; p += quantised_group, group += rows) {
      const Element* first = from + i * steps.row + p * steps.column;
      Element padded[quantised_group];
      if (steps.column != 1 || p + quantised_group > depth) {
        for (int q = 0; q < quantised_group; ++q)
          padded[q] = p + q < depth ? first[q * steps.column] : Element{};
        first = padded;
      }
      quantise_input_group(*group, first);
    }
  }
}
