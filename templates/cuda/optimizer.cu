// An optimizer's step. A thread takes a parameter in the first pass, and a block a chunk in the second.
#include "optimizer.h"

constexpr int width = sizeof(Real) == 8 ? 2 : 4;

// Neighbours that move with one instruction.
template <class Type>
struct alignas(sizeof(Type) * width) Bundle {
  Type items[width];
};

template <class Type>
KILN_INLINE Bundle<Type>& bundle_at(const Type* data, i64 i) {
  return *reinterpret_cast<Bundle<Type>*>(const_cast<Type*>(data + i));
}

// Moments are the optimizer's own, and always aligned.
KILN_INLINE bool is_aligned(const Entry& entry) {
  return (u64(entry.parameter) | u64(entry.gradient)) % sizeof(Bundle<Element>) == 0;
}

KILN_INLINE void update_bundle(const Factors& factors, const Entry& entry, i64 first) {
  Bundle<Element> parameter = bundle_at(entry.parameter, first);
  const Bundle<Element> gradient = bundle_at(entry.gradient, first);
  Bundle<Real> moments[2] = {};
  if constexpr (moment_count > 0) moments[0] = bundle_at(entry.moments[0], first);
  if constexpr (moment_count > 1) moments[1] = bundle_at(entry.moments[1], first);
  KILN_UNROLL
  for (int i = 0; i < width; ++i) {
    Point x = {load(parameter.items, i), load(gradient.items, i), {moments[0].items[i], moments[1].items[i]}};
    update(factors, x);
    store(parameter.items, i, x.parameter);
    moments[0].items[i] = x.moments[0];
    moments[1].items[i] = x.moments[1];
  }
  bundle_at(entry.parameter, first) = parameter;
  if constexpr (moment_count > 0) bundle_at(entry.moments[0], first) = moments[0];
  if constexpr (moment_count > 1) bundle_at(entry.moments[1], first) = moments[1];
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  if (args.prepares) {
    if (threadIdx.x < args.entry_count) prepare(args.context, *args.entries[threadIdx.x].tally);
    return;
  }
  for (i64 chunk = blockIdx.x; chunk < args.entries[args.entry_count - 1].chunks_end; chunk += gridDim.x) {
    const Entry entry = args.entries[find_entry(args, chunk)];
    const Factors factors = entry.tally->factors;
    const i64 first = chunk_start(entry, chunk);
    const int length = int(smaller(chunk_length, entry.length - first));
    const int bundled = is_aligned(entry) ? length - length % width : 0;
#pragma unroll 1
    for (int i = threadIdx.x * width; i < bundled; i += block_threads * width)
      update_bundle(factors, entry, first + i);
#pragma unroll 1
    for (int i = bundled + threadIdx.x; i < length; i += block_threads)
      update_element(factors, entry, first + i);
  }
}
