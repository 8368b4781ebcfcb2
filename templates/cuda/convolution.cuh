// What the GPU's two convolution templates share.
#include "convolution.h"
#include "cuda/slices.cuh"

KILN_INLINE i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }

// Removes the fastest digit of an index and returns it. A 64-bit division is some five times slower.
KILN_INLINE i64 take(i64& index, i64 size) {
  const i64 rest = (index | size) >> 32 == 0 ? i64(u32(index) / u32(size)) : index / size;
  const i64 digit = index - rest * size;
  index = rest;
  return digit;
}

KILN_INLINE bool is_inside(i64 y, i64 x, const Extent& size) {
  return u64(y) < u64(size.height) && u64(x) < u64(size.width);
}

KILN_INLINE i64 first_thread() { return i64(blockIdx.x) * block_threads + threadIdx.x; }
KILN_INLINE i64 all_threads() { return i64(gridDim.x) * block_threads; }

// An index of three digits that moves through the depth of a product without dividing.
struct Cursor {
  i64 slow;
  i64 middle;
  i64 fast;

  KILN_INLINE void advance(int steps, i64 middle_size, i64 fast_size) {
    for (fast += steps; fast >= fast_size; fast -= fast_size) {
      if (++middle < middle_size) continue;
      middle = 0;
      ++slow;
    }
  }
};
