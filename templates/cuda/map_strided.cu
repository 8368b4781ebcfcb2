// Any layout. Neighbouring threads take neighbours along the fastest axis, in packs where its runs are
// aligned.
#include "cuda/map_run.cuh"

struct Arguments {
  Context context;
  Pointers pointers;
  i64 count;
  i64 packs;
  i64 rank;
  Axis axes[max_axes];
};

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  const int rank = rank_is_fixed ? max_axes : int(args.rank);
  const Index packs = pack_width > 1 ? Index(args.packs) : 0;
  u32 fault = 0;
#pragma unroll 1
  for (Index pack = global_thread(); pack < packs; pack += grid_threads()) {
    const Offsets at = locate<true>(args.axes, rank, {}, pack * pack_width);
    map_pack(args.context, args.pointers, args.axes[0].strides, at, fault);
  }
  const auto offsets_of = [&](Index i) { return locate<true>(args.axes, rank, {}, i); };
  map_elements<strided_batch>(args.context, args.pointers, packs * pack_width, args.count, offsets_of, fault);
  report(args.context, fault);
}
