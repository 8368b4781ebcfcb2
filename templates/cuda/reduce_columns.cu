// A reduction whose fastest axis is kept. A group of threads takes neighbouring outputs, a pack each where
// aligned. The block's other groups take other rows, and a long column is split over blockIdx.y.
#include "cuda/reduce.cuh"

// Combines the threads that have the same place in their groups, into the first group.
KILN_INLINE Accumulator reduce_across_groups(Accumulator value, int group) {
  __shared__ Accumulator of_thread[block_threads];
#pragma unroll 1
  for (int half = block_threads / 2; half >= group; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) of_thread[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x < half) value = combine(value, of_thread[threadIdx.x + half]);
  }
  __syncthreads();
  return value;
}

template <int width>
KILN_INLINE void reduce_columns(const Arguments& args, u32& fault) {
  const Axis* kept = args.axes + args.reduced_rank;
  const int group = int(args.group);
  const Index groups = block_threads / group;
  const Index per_block = group * width;
  for (Index first = blockIdx.x * per_block; first < Index(args.outputs); first += gridDim.x * per_block) {
    const Index output = first + (threadIdx.x & (group - 1)) * width;
    const bool exists = output < Index(args.outputs);
    const Offsets origin = locate<true>(kept, int(args.kept_rank), {}, exists ? output : 0);
    Accumulator totals[width];
    KILN_UNROLL
    for (int i = 0; i < width; ++i) totals[i] = identity();

    const Index rows = exists ? Index(args.count) : 0;
#pragma unroll 2
    for (Index row = blockIdx.y * groups + threadIdx.x / group; row < rows; row += gridDim.y * groups) {
      const Offsets at = locate<false>(args.axes, int(args.reduced_rank), origin, row);
      Inputs in[width];
      if constexpr (width == 1) {
        in[0] = read(args.pointers, at);
      } else {
        read_pack(args.pointers, kept->strides, at, in);
      }
      KILN_UNROLL
      for (int i = 0; i < width; ++i) totals[i] = combine(totals[i], map(in[i], args.context, fault));
    }

    KILN_UNROLL
    for (int i = 0; i < width; ++i) {
      const Accumulator total = reduce_across_groups(totals[i], group);
      if (exists && threadIdx.x < group)
        deliver(args, blockIdx.y, output + i, along_run(origin, kept->strides, i), total, fault);
    }
  }
}

KILN_ENTRY(const __grid_constant__ Arguments args) {
  u32 fault = 0;
  if (args.pass == 2) {
    combine_partials(args, fault);
  } else if (pack_width > 1 && args.packs != 0) {
    reduce_columns<pack_width>(args, fault);
  } else {
    reduce_columns<1>(args, fault);
  }
  report(args.context, fault);
}
