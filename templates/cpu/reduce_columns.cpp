// A reduction whose fastest axis is kept: rows are added to a strip of accumulators. A task is one split of
// one strip.
#include "cpu/reduce.h"

// Rows are summed in blocks, which keeps long sums accurate.
constexpr i64 block_rows = 128;

using Strip = Lanes<max_columns>;

KILN_INLINE void reduce_block(const Arguments& args, const Offsets& origin, i64 columns, i64 begin, i64 end,
                              Strip& strip, u32& fault) {
  const Context context = args.context;
  const Pointers pointers = args.pointers;
  const Strides strides = args.axes[args.reduced_rank].strides;
  for (i64 i = 0; i < columns; ++i) strip.set(i, identity());
  for_each_run(args.axes, args.reduced_rank, origin, begin, end,
               [&](const Offsets& start, i64 rows) KILN_LAMBDA {
                 for (i64 row = 0; row < rows; ++row) {
                   const Offsets first = advance(start, args.axes[0].strides, row);
                   KILN_INDEPENDENT
                   for (i64 i = 0; i < columns; ++i)
                     strip.add(i, map(read(pointers, along_run(first, strides, i)), context, fault));
                 }
               });
}

KILN_INLINE void reduce_strip(const Arguments& args, i64 task, u32& fault) {
  const Axis* kept = args.axes + args.reduced_rank;
  const i64 strips_per_run = (kept->size + max_columns - 1) / max_columns;
  const i64 strips = args.outputs / kept->size * strips_per_run;
  const i64 split = task / strips;
  const i64 first_column = task % strips_per_run * max_columns;
  const i64 columns = smaller<i64>(max_columns, kept->size - first_column);
  const i64 first_output = task % strips / strips_per_run * kept->size + first_column;
  const Offsets origin = locate(kept, args.kept_rank, {}, first_output);

  Strip total;
  Strip block;
  const i64 begin = split_start(args, split);
  const i64 end = split_start(args, split + 1);
  for (i64 row = begin; row < end; row += block_rows) {
    reduce_block(args, origin, columns, row, smaller(end, row + block_rows), row == begin ? total : block,
                 fault);
    if (row == begin) continue;
    for (i64 i = 0; i < columns; ++i) total.add(i, block.get(i));
  }
  for (i64 i = 0; i < columns; ++i) {
    deliver(args, split, first_output + i, along_run(origin, kept->strides, i), total.get(i), fault);
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  u32 fault = 0;
  if (args.pass == 2) {
    combine_partials(args, begin, end, fault);
  } else {
    for (i64 task = begin; task < end; ++task) reduce_strip(args, task, fault);
  }
  report(args.context, fault);
}
