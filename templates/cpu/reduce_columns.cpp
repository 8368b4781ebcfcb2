// A reduction whose fastest axis is kept: rows are added to a strip of accumulators. A task is one split of
// one strip.
#include "cpu/reduce.h"

// Rows are summed in blocks, which keeps long sums accurate.
constexpr i64 block_rows = 128;

using Strip = Lanes<max_columns>;

// Narrow rows that follow each other in memory are added several at a time, as one wide row.
KILN_INLINE i64 rows_abreast(const Arguments& args, i64 columns) {
  const Strides& across = args.axes[args.reduced_rank].strides;
#define X(name, Type, access) &&args.axes[0].strides.name == columns* across.name
  const bool are_joined = true KILN_INPUTS(X);
#undef X
  if (!are_joined || columns > 64 || args.axes[0].size < 256) return 1;
  return columns <= 8 ? 32 : 8;
}

KILN_INLINE void reduce_block(const Arguments& args, const Offsets& origin, i64 columns, i64 abreast,
                              i64 begin, i64 end, Strip& strip, u32& fault) {
  const Context context = args.context;
  const Pointers pointers = args.pointers;
  const Strides strides = args.axes[args.reduced_rank].strides;
  strip.clear(columns * abreast);
  for_each_run(args.axes, args.reduced_rank, origin, begin, end,
               [&](const Offsets& start, i64 rows) KILN_LAMBDA {
                 for (i64 row = 0; row < rows; row += abreast) {
                   strip.add_elements(context, pointers, strides, advance(start, args.axes[0].strides, row),
                                      smaller(abreast, rows - row) * columns, fault);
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
  const i64 abreast = rows_abreast(args, columns);
  for (i64 row = begin; row < end; row += block_rows * abreast) {
    reduce_block(args, origin, columns, abreast, row, smaller(end, row + block_rows * abreast),
                 row == begin ? total : block, fault);
    if (row == begin) continue;
    for (i64 i = 0; i < columns * abreast; ++i) total.add(i, block.get(i));
  }
  for (i64 i = columns * abreast - 1; i >= columns; --i) {
    // Each row goes into the one with half its number, so the sums stay pairwise.
    total.add(i / columns / 2 * columns + i % columns, total.get(i));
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
