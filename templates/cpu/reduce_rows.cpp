// A reduction along the fastest axis, and the general one. A task is one split of one output.
#include "cpu/reduce.h"

// Enough to hide the latency of an addition.
constexpr int lane_count = 32;
// A lane adds few elements before sums are paired, which keeps long sums accurate.
constexpr i64 block_size = 128 * lane_count;

// Combines the lanes pairwise into the first. With constant bounds the steps stay in registers.
template <int half>
KILN_INLINE void fold(Lanes<lane_count>& lanes) {
  // Left as a loop for the vectoriser, which does poorly on unrolled code.
#pragma GCC unroll 1
  for (int lane = 0; lane < half; ++lane) lanes.add(lane, lanes.get(lane + half));
  if constexpr (half > 1) fold<half / 2>(lanes);
}

KILN_INLINE Accumulator reduce_block(const Arguments& args, const Offsets& origin, i64 begin, i64 end,
                                     u32& fault) {
  const Context context = args.context;
  const Pointers pointers = args.pointers;
  const Strides strides = args.axes[0].strides;
  const bool use_lanes = args.axes[0].size >= lane_count;
  Lanes<lane_count> lanes;
  if (use_lanes) {
    for (int lane = 0; lane < lane_count; ++lane) lanes.set(lane, identity());
  }

  Accumulator total = identity();
  for_each_run(args.axes, args.reduced_rank, origin, begin, end,
               [&](const Offsets& start, i64 length) KILN_LAMBDA {
                 const auto element = [&](i64 i) KILN_LAMBDA {
                   return map(read(pointers, along_run(start, strides, i)), context, fault);
                 };
                 i64 i = 0;
                 for (; i + lane_count <= length; i += lane_count) {
                   KILN_INDEPENDENT
                   for (int lane = 0; lane < lane_count; ++lane) lanes.add(lane, element(i + lane));
                 }
                 Accumulator tail = identity();
                 for (; i < length; ++i) tail = combine(tail, element(i));
                 total = combine(total, tail);
               });
  if (!use_lanes) return total;

  fold<lane_count / 2>(lanes);
  return combine(total, lanes.get(0));
}

__attribute__((noinline)) static Accumulator reduce_range(const Arguments& args, const Offsets& origin,
                                                          i64 begin, i64 end, u32& reported) {
  if (end - begin > block_size) {
    const i64 middle = begin + (end - begin + block_size) / (2 * block_size) * block_size;
    const Accumulator first = reduce_range(args, origin, begin, middle, reported);
    return combine(first, reduce_range(args, origin, middle, end, reported));
  }
  u32 fault = 0;
  const Accumulator total = reduce_block(args, origin, begin, end, fault);
  if (fault != 0) reported = fault;
  return total;
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  u32 fault = 0;
  if (args.pass == 2) {
    combine_partials(args, begin, end, fault);
  } else {
    for (i64 task = begin; task < end; ++task) {
      const i64 output = args.splits == 1 ? task : task / args.splits;
      const i64 split = task - output * args.splits;
      const Offsets at = locate(args.axes + args.reduced_rank, args.kept_rank, {}, output);
      const Accumulator total =
          reduce_range(args, at, split_start(args, split), split_start(args, split + 1), fault);
      deliver(args, split, output, at, total, fault);
    }
  }
  report(args.context, fault);
}
