// A reduction along the fastest axis, and the general one. A task is one split of one output.
#include "cpu/keeps_loops.h"
#include "cpu/reduce.h"

// Enough to hide the latency of an addition.
constexpr int lane_count = 32;
// For what those leave of a run.
constexpr int few_lanes = 8;
// A lane adds few elements before sums are paired, which keeps long sums accurate.
constexpr i64 block_size = 128 * lane_count;

// Combines the lanes pairwise until `kept` are left. With constant bounds the steps stay in registers.
template <int half, int kept, int width>
KILN_INLINE void fold(Lanes<width>& lanes) {
  // Left as a loop for the vectoriser, which does poorly on unrolled code.
  KILN_NOT_UNROLLED
  for (int lane = 0; lane < half; ++lane) lanes.add(lane, lanes.get(lane + half));
  if constexpr (half > kept) fold<half / 2, kept>(lanes);
}

// Adds whole steps of `width` elements from `i` on, and moves `i` past them. There is at least one.
template <int width>
KILN_INLINE void add_steps(Lanes<width>& lanes, const Context& context, const Pointers& pointers,
                           const Strides& strides, const Offsets& start, i64& i, i64 length, u32& fault) {
  KILN_NOT_UNROLLED
  do {
    lanes.add_elements(context, pointers, strides, along_run(start, strides, i), width, fault);
    i += width;
  } while (i + width <= length);
}

KILN_INLINE Accumulator reduce_run(const Context& context, const Pointers& pointers, const Strides& strides,
                                   const Offsets& start, i64 length, u32& fault) {
  Accumulator total = identity();
  i64 i = 0;
  constexpr int least_step = is_specialised ? few_lanes : lane_count;
  if (length >= least_step) {
    Lanes<few_lanes> few;
    if (length >= lane_count) {
      Lanes<lane_count> many;
      many.clear(lane_count);
      add_steps(many, context, pointers, strides, start, i, length, fault);
      fold<lane_count / 2, few_lanes>(many);
      KILN_NOT_UNROLLED
      for (int lane = 0; lane < few_lanes; ++lane) few.set(lane, many.get(lane));
    } else {
      few.clear(few_lanes);
    }
    if constexpr (is_specialised) {
      if (i + few_lanes <= length) add_steps(few, context, pointers, strides, start, i, length, fault);
    }
    fold<few_lanes / 2, 1>(few);
    total = few.get(0);
  }
  Accumulator tail = identity();
  KILN_NOT_UNROLLED
  for (i64 left = u64(length) % least_step; left > 0; --left, ++i)
    tail = combine(tail, map(read(pointers, along_run(start, strides, i)), context, fault));
  return combine(total, tail);
}

// Outputs that are neighbours along the first kept axis share the walk over the reduced ones.
constexpr i64 most_outputs = 32;

KILN_KEEPS_LOOPS static void add_runs(const Arguments& args, Offsets start, i64 length, i64 outputs,
                                      Accumulator* totals, u32& reported) {
  const Context context = args.context;
  const Pointers pointers = args.pointers;
  const Strides strides = args.axes[0].strides;
  const Strides next = args.axes[args.reduced_rank].strides;
  u32 fault = 0;
  for (i64 i = 0; i < outputs; ++i, start = advance(start, next, 1))
    totals[i] = combine(totals[i], reduce_run(context, pointers, strides, start, length, fault));
  if (fault != 0) reported = fault;
}

__attribute__((noinline)) static void reduce_range(const Arguments& args, const Offsets& origin, i64 begin,
                                                   i64 end, i64 outputs, Accumulator* totals, u32& fault) {
  if (end - begin <= block_size) {
    for (i64 i = 0; i < outputs; ++i) totals[i] = identity();
    for_each_run(args.axes, args.reduced_rank, origin, begin, end,
                 [&](const Offsets& start, i64 length)
                     KILN_LAMBDA { add_runs(args, start, length, outputs, totals, fault); });
    return;
  }
  const i64 middle = begin + (end - begin + block_size) / (2 * block_size) * block_size;
  Accumulator second[most_outputs];
  reduce_range(args, origin, begin, middle, outputs, totals, fault);
  reduce_range(args, origin, middle, end, outputs, second, fault);
  KILN_NOT_UNROLLED
  for (i64 i = 0; i < outputs; ++i) totals[i] = combine(totals[i], second[i]);
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  u32 fault = 0;
  const Axis* kept = args.axes + args.reduced_rank;
  const bool is_batched = args.splits == 1 && args.axes[0].size <= block_size;
  if (args.pass == 2) combine_partials(args, begin, end, fault);
  for (i64 task = begin, outputs = 1; task < end && args.pass != 2; task += outputs) {
    const i64 output = args.splits == 1 ? task : task / args.splits;
    const i64 split = task - output * args.splits;
    if (is_batched) outputs = smaller(smaller(most_outputs, end - task), kept->size - output % kept->size);
    const Offsets at = locate(kept, args.kept_rank, {}, output);
    Accumulator totals[most_outputs];
    reduce_range(args, at, split_start(args, split), split_start(args, split + 1), outputs, totals, fault);
    for (i64 i = 0; i < outputs; ++i)
      deliver(args, split, output + i, advance(at, kept->strides, i), totals[i], fault);
  }
  report(args.context, fault);
}
