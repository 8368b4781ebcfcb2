// An optimizer's step. A thread takes a parameter in the first pass, and a block a chunk in the second.
#include "optimizer.h"

constexpr int width = sizeof(Real) == 8 ? 2 : 4;
#include "cuda/bundles.cuh"

KILN_INLINE void update_bundle(const Factors& factors, const Entry& entry, i64 first) {
  Bundle<Element> parameter = bundle_at(entry.parameter, first);
  const Bundle<Element> gradient = bundle_at(entry.gradient, first);
  Bundle<Real> moments[max_moments] = {};
  KILN_UNROLL
  for (int m = 0; m < moment_count; ++m) moments[m] = bundle_at(entry.moments[m], first);
  KILN_UNROLL
  for (int i = 0; i < width; ++i) {
    Point x = {load(parameter.items, i),
               load(gradient.items, i),
               {moments[0].items[i], moments[1].items[i], moments[2].items[i]}};
    update(factors, x);
    store(parameter.items, i, x.parameter);
    KILN_UNROLL
    for (int m = 0; m < moment_count; ++m) moments[m].items[i] = x.moments[m];
  }
  bundle_at(entry.parameter, first) = parameter;
  KILN_UNROLL
  for (int m = 0; m < moment_count; ++m) bundle_at(entry.moments[m], first) = moments[m];
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  if (is_skipped(args)) return;
  if (args.prepares) {
    if (threadIdx.x < args.entry_count) prepare(args.context, *args.entries[threadIdx.x].tally);
    return;
  }
  for (i64 chunk = blockIdx.x; chunk < chunk_count(args); chunk += gridDim.x) {
    const Stretch stretch = stretch_of(args, chunk, chunk + 1);
    const Entry entry = args.entries[stretch.entry];
    const Factors factors = entry.tally->factors;
    const int length = int(stretch.length);
    // Moments are the optimizer's own, and always aligned.
    const int bundled =
        starts_bundle(entry.parameter) && starts_bundle(entry.gradient) ? length - length % width : 0;
#pragma unroll 1
    for (int i = threadIdx.x * width; i < bundled; i += block_threads * width)
      update_bundle(factors, entry, stretch.first + i);
#pragma unroll 1
    for (int i = bundled + threadIdx.x; i < length; i += block_threads)
      update_element(factors, entry, stretch.first + i);
  }
}
