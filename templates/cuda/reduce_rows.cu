// A reduction along the fastest axis, and the general one. A group of threads reads an output's elements side
// by side and combines them with shuffles. A long row is split over blockIdx.y.
#include "cuda/reduce.cuh"

// Adds this thread's share of the runs of `width` elements from `first` up to `end`.
template <int width>
KILN_INLINE void reduce_runs(const Arguments& args, const Offsets& origin, Index first, Index end,
                             Accumulator& total, u32& fault) {
  const auto offsets_of = [&](Index i) {
    return locate<true>(args.axes, int(args.reduced_rank), origin, i * width);
  };
  const auto add = [&](const Inputs* in, const Offsets&) {
    Accumulator sum = map(in[0], args.context, fault);
    KILN_UNROLL
    for (int i = 1; i < width; ++i) sum = combine(sum, map(in[i], args.context, fault));
    total = combine(total, sum);
  };
  const Index step = Index(gridDim.y) * Index(args.group);
  for_each_input<width, strided_batch>(args.pointers, args.axes[0].strides, first, end, step, offsets_of,
                                       add);
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  u32 fault = 0;
  const auto part = [&](Index output, const Offsets& origin, int lane) {
    if (args.pass == 2) return combine_partials(args, output, lane);
    const Index first = Index(blockIdx.y) * Index(args.group) + lane;
    const Index packs = pack_width > 1 ? Index(args.packs) : 0;
    Accumulator total = identity();
    if constexpr (pack_width > 1) reduce_runs<pack_width>(args, origin, first, packs, total, fault);
    reduce_runs<1>(args, origin, packs * pack_width + first, Index(args.count), total, fault);
    return total;
  };
  for_each_output(args, part, fault);
  report(args.context, fault);
}
