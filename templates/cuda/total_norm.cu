// The norm of many tensors. A block takes a chunk, and the last launch has one block.
#include "total_norm.h"

constexpr int width = 16 / sizeof(Element);
#include "cuda/bundles.cuh"

constexpr int warp_size = 32;

// The first thread gets the result. The whole block must call it, and only once.
template <class Norm>
KILN_INLINE f64 across_block(f64 value) {
  __shared__ f64 of_warp[block_threads / warp_size];
#pragma unroll 1
  for (int distance = warp_size / 2; distance > 0; distance /= 2)
    value = Norm::combine(value, __shfl_down_sync(0xffffffff, value, distance));
  if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = value;
  __syncthreads();
  if (threadIdx.x == 0) {
#pragma unroll 1
    for (int i = 1; i < block_threads / warp_size; ++i) value = Norm::combine(value, of_warp[i]);
  }
  return value;
}

// This thread's share. It takes the same elements at any address, so that the bits depend on none.
template <class Norm>
KILN_INLINE f64 share_of(const Norm norm, const Element* data, int length) {
  typename Norm::Total total = norm.identity();
  const int bundled = length - length % width;
  const bool is_aligned = starts_bundle(data);
  // Several loads are under way at once, except beside a float64 power, whose code is long.
  constexpr int depth = sizeof(total) == 4 ? 4 : 1;
#pragma unroll depth
  for (int first = threadIdx.x * width; first < bundled; first += block_threads * width) {
    Bundle<Element> bundle;
    if (is_aligned) {
      bundle = bundle_at(data, first);
    } else {
      KILN_UNROLL
      for (int i = 0; i < width; ++i) bundle.items[i] = data[first + i];
    }
    KILN_UNROLL
    for (int i = 0; i < width; ++i) total = norm.combine(total, norm.term(load(bundle.items, i)));
  }
  if (bundled + threadIdx.x < length)
    total = norm.combine(total, norm.term(load(data, bundled + threadIdx.x)));
  return total;
}

template <class Norm>
KILN_INLINE void run(const Arguments& args, const Norm norm, i64 begin, i64 end) {
  f64* partials = args.context.t1;
  if (args.entry_count == 0) {
    f64 total = norm.identity();
#pragma unroll 2
    for (i64 i = threadIdx.x; i < args.partial_count; i += block_threads)
      total = norm.combine(total, partials[i]);
    total = across_block<Norm>(total);
    if (threadIdx.x == 0) *args.context.t2 = args.partial_count == 0 ? 0 : norm.finish(total);
    return;
  }
  const Stretch stretch = stretch_of(args, begin, end);
  const f64 total = across_block<Norm>(
      share_of(norm, args.entries[stretch.entry].data + stretch.first, int(stretch.length)));
  if (threadIdx.x == 0) partials[begin] = total;
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  run_with_norm(args, blockIdx.x, i64(blockIdx.x) + 1);
}
