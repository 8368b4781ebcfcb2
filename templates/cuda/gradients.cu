// Changes many gradients in place. A block takes a chunk.
#include "gradients.h"

constexpr int width = 16 / sizeof(Element);
#include "cuda/bundles.cuh"

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  const Real operand = operand_of(args.context, args.number);
  if (is_needless(operand)) return;
  u32 overflows = 0;
  for (i64 chunk = blockIdx.x; chunk < chunk_count(args); chunk += gridDim.x) {
    const Stretch stretch = stretch_of(args, chunk, chunk + 1);
    Element* data = args.entries[stretch.entry].data + stretch.first;
    const int length = int(stretch.length);
    const int bundled = starts_bundle(data) ? length - length % width : 0;
#pragma unroll 1
    for (int first = threadIdx.x * width; first < bundled; first += block_threads * width) {
      Bundle<Element> bundle = bundle_at(data, first);
      KILN_UNROLL
      for (int i = 0; i < width; ++i) change(bundle.items, i, operand, overflows);
      bundle_at(data, first) = bundle;
    }
#pragma unroll 1
    for (int i = bundled + threadIdx.x; i < length; i += block_threads) change(data, i, operand, overflows);
  }
  report_overflows(args.context, overflows);
}
