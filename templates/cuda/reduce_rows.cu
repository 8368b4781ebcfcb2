// A reduction along the fastest axis, and the general one. A group of threads reads an output's elements side
// by side and combines them with shuffles. A long row is split over blockIdx.y.
#include "cuda/reduce.cuh"

KILN_INLINE Accumulator reduce_part(const Arguments& args, const Offsets& origin, int lane, u32& fault) {
  const int rank = int(args.reduced_rank);
  const Index first = Index(blockIdx.y) * Index(args.group) + lane;
  const Index step = Index(gridDim.y) * Index(args.group);
  const Index packs = pack_width > 1 ? Index(args.packs) : 0;
  Accumulator total = identity();
#pragma unroll 2
  for (Index pack = first; pack < packs; pack += step) {
    Inputs in[pack_width];
    read_pack(args.pointers, args.axes[0].strides, locate<true>(args.axes, rank, origin, pack * pack_width),
              in);
    Accumulator sum = map(in[0], args.context, fault);
    KILN_UNROLL
    for (int i = 1; i < pack_width; ++i) sum = combine(sum, map(in[i], args.context, fault));
    total = combine(total, sum);
  }
#pragma unroll 1
  for (Index i = packs * pack_width + first; i < Index(args.count); i += step) {
    total = combine(total,
                    map(read(args.pointers, locate<true>(args.axes, rank, origin, i)), args.context, fault));
  }
  return total;
}

KILN_ENTRY(const __grid_constant__ Arguments args) {
  u32 fault = 0;
  if (args.pass == 2) {
    combine_partials(args, fault);
  } else {
    for_each_output(
        args, [&](Index, const Offsets& at, int lane) { return reduce_part(args, at, lane, fault); },
        [&](Index output, const Offsets& at, const Accumulator& total) {
          deliver(args, blockIdx.y, output, at, total, fault);
        });
  }
  report(args.context, fault);
}
