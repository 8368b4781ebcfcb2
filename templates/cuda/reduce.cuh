// What a GPU's reductions share.
#include "cuda/loops.cuh"
#include "reduction.h"

constexpr int warp_size = 32;

KILN_INLINE Accumulator shuffle_down(const Accumulator& value, int distance) {
#define X(name, Type) Type(__shfl_down_sync(0xffffffff, +value.name, distance)),
  return {KILN_ACCUMULATOR(X)};
#undef X
}

// Combines each `group` neighbouring threads, a power of two, into the first. The whole block must call it.
KILN_INLINE Accumulator reduce_group(Accumulator value, int group) {
  __shared__ Accumulator of_warp[block_threads / warp_size];
#pragma unroll 1
  for (int distance = smaller(group, warp_size) / 2; distance > 0; distance /= 2) {
    value = combine(value, shuffle_down(value, distance));
  }
  if (group <= warp_size) return value;

  const int warp = threadIdx.x / warp_size;
  if (threadIdx.x % warp_size == 0) of_warp[warp] = value;
  __syncthreads();
  if ((threadIdx.x & (group - 1)) == 0) {
#pragma unroll 1
    for (int i = 1; i < group / warp_size; ++i) value = combine(value, of_warp[warp + i]);
  }
  __syncthreads();
  return value;
}

// One thread's share of the partial results of pass 1.
KILN_INLINE Accumulator combine_partials(const Arguments& args, Index output, int lane) {
  Accumulator total = identity();
#pragma unroll 2
  for (int split = lane; split < int(args.splits); split += int(args.group)) {
    total = combine(total, args.partials[split * args.outputs + output]);
  }
  return total;
}

// Gives each output to a group of threads, each of which computes part(output, offsets, lane). It serves both
// passes, so that it is compiled once.
template <class Part>
KILN_INLINE void for_each_output(const Arguments& args, Part part, u32& fault) {
  const int group = int(args.group);
  const int shift = __ffs(group) - 1;
  const int lane = threadIdx.x & (group - 1);
  const Index per_block = block_threads >> shift;
#pragma unroll 1
  for (Index first = blockIdx.x * per_block; first < Index(args.outputs); first += gridDim.x * per_block) {
    const Index output = first + (threadIdx.x >> shift);
    const bool exists = output < Index(args.outputs);
    Offsets at{};
    Accumulator total = identity();
    if (exists) {
      at = locate<false>(args.axes + args.reduced_rank, int(args.kept_rank), at, output);
      total = part(output, at, lane);
    }
    total = reduce_group(total, group);
    if (!exists || lane != 0) continue;
    if (args.pass == 2 || args.splits == 1) {
      write_result(args, at, total, fault);
    } else {
      args.partials[blockIdx.y * args.outputs + output] = total;
    }
  }
}
