// The norm of many tensors. A task is a chunk, and the last launch has one task.
#include "cpu/libm.h"
// It needs pow.
#include "total_norm.h"

// Enough to hide the time that an addition takes, and the same at every level, as the bits then are.
constexpr int lane_count = 32;

template <class Norm>
KILN_INLINE f64 partial_of(const Norm norm, const Element* data, i64 length) {
  typename Norm::Total lanes[lane_count];
  for (auto& lane : lanes) lane = norm.identity();
  i64 i = 0;
  for (; i + lane_count <= length; i += lane_count) {
#pragma GCC unroll 8
    for (int j = 0; j < lane_count; ++j) lanes[j] = norm.combine(lanes[j], norm.term(load(data, i + j)));
  }
  f64 total = norm.identity();
  KILN_NOT_UNROLLED
  for (const f64 lane : lanes) total = norm.combine(total, lane);
  KILN_NOT_UNROLLED
  for (; i < length; ++i) total = norm.combine(total, f64(norm.term(load(data, i))));
  return total;
}

template <class Norm>
KILN_INLINE void run(const Arguments& args, const Norm norm, i64 begin, i64 end) {
  f64* partials = args.context.t1;
  if (args.entry_count == 0) {
    f64 total = norm.identity();
    KILN_NOT_UNROLLED
    for (i64 i = 0; i < args.partial_count; ++i) total = norm.combine(total, partials[i]);
    *args.context.t2 = args.partial_count == 0 ? 0 : norm.finish(total);
    return;
  }
  for (i64 chunk = begin; chunk < end; ++chunk) {
    const Stretch stretch = stretch_of(args, chunk, chunk + 1);
    partials[chunk] = partial_of(norm, args.entries[stretch.entry].data + stretch.first, stretch.length);
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) { run_with_norm(args, begin, end); }
