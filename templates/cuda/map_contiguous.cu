// One dense run: packs of up to 16 bytes, then the tail. Where an operand is not aligned, all of it is tail.
#include "cuda/map_run.cuh"

struct Arguments {
  Context context;
  Pointers pointers;
  i64 count;
  i64 packs;
};

extern "C" __global__ void KILN_ENTRY(const Arguments args) {
  u32 fault = 0;
#pragma unroll 1
  for (i64 pack = global_thread(); pack < args.packs; pack += grid_threads()) {
    map_pack(args.context, args.pointers, {}, along_run({}, {}, pack * pack_width), fault);
  }
  const auto offsets_of = [](Index i) { return along_run({}, {}, i); };
  map_elements<4>(args.context, args.pointers, args.packs * pack_width, args.count, offsets_of, fault);
  report(args.context, fault);
}
