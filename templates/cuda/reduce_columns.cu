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

// Adds this thread's share of the rows to the totals of `width` neighbouring columns.
template <int width>
KILN_INLINE void add_rows(const Arguments& args, const Offsets& origin, Accumulator* totals, u32& fault) {
  const int shift = __ffs(int(args.group)) - 1;
  const Index groups = block_threads >> shift;
  const auto offsets_of = [&](Index row) {
    return locate<false>(args.axes, int(args.reduced_rank), origin, row);
  };
  const auto add = [&](const Inputs* in, const Offsets&) {
    KILN_UNROLL
    for (int i = 0; i < width; ++i) totals[i] = combine(totals[i], map(in[i], args.context, fault));
  };
  for_each_input<width, strided_batch>(args.pointers, args.axes[args.reduced_rank].strides,
                                       Index(blockIdx.y * groups + (threadIdx.x >> shift)), Index(args.count),
                                       Index(gridDim.y * groups), offsets_of, add);
}

KILN_INLINE void reduce_columns(const Arguments& args, u32& fault) {
  const Axis* kept = args.axes + args.reduced_rank;
  const int width = args.packs != 0 ? pack_width : 1;
  const int group = int(args.group);
  const Index per_block = group * width;
#pragma unroll 1
  for (Index first = blockIdx.x * per_block; first < Index(args.outputs); first += gridDim.x * per_block) {
    const Index output = first + (threadIdx.x & (group - 1)) * width;
    const bool exists = output < Index(args.outputs);
    const Offsets origin = locate<true>(kept, int(args.kept_rank), {}, exists ? output : 0);
    Accumulator totals[pack_width];
    KILN_UNROLL
    for (int i = 0; i < pack_width; ++i) totals[i] = identity();
    if (exists && width > 1) add_rows<pack_width>(args, origin, totals, fault);
    if (exists && width == 1) add_rows<1>(args, origin, totals, fault);

#pragma unroll 1
    for (int column = 0; column < width; ++column) {
      const Accumulator total = reduce_across_groups(totals[0], group);
      if (exists && threadIdx.x < group) {
        deliver(args, blockIdx.y, output + column, along_run(origin, kept->strides, column), total, fault);
      }
      // Indexing the totals at run time would move them out of their registers.
      KILN_UNROLL
      for (int i = 1; i < pack_width; ++i) totals[i - 1] = totals[i];
    }
  }
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  u32 fault = 0;
  if (args.pass == 2) {
    const auto part = [&](Index output, const Offsets&, int lane) {
      return combine_partials(args, output, lane);
    };
    for_each_output(args, part, fault);
  } else {
    reduce_columns(args, fault);
  }
  report(args.context, fault);
}
