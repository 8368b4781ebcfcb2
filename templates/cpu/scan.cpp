// Running sums. A task is a chunk of a row, or of a strip of columns.
#include "scan.h"

template <class In>
KILN_INLINE Total row_total(const In* in, i64 length) {
  constexpr int lanes = 8;
  Total sums[lanes] = {};
  i64 i = 0;
  for (; i + lanes <= length; i += lanes) {
    KILN_UNROLL
    for (int lane = 0; lane < lanes; ++lane) sums[lane] += Total(load(in, i + lane));
  }
  Total total = 0;
  for (const Total sum : sums) total += sum;
  for (; i < length; ++i) total += Total(load(in, i));
  return total;
}

// Four elements are summed among themselves first, so that only one addition in four waits for the last.
template <class In, class Out>
KILN_INLINE void scan_row(const In* in, Out* out, i64 length, Total carry) {
  constexpr int step = 4;
  i64 i = 0;
  for (; i + step <= length; i += step) {
    Total sums[step] = {Total(load(in, i))};
    KILN_UNROLL
    for (int j = 1; j < step; ++j) sums[j] = sums[j - 1] + Total(load(in, i + j));
    KILN_UNROLL
    for (int j = 0; j < step; ++j) store(out, i + j, Value<Out>(carry + sums[j]));
    carry += sums[step - 1];
  }
  for (; i < length; ++i) {
    carry += Total(load(in, i));
    store(out, i, Value<Out>(carry));
  }
}

template <bool only_totals, class In, class Out>
KILN_INLINE void scan_strip(const Arguments& args, const In* in, Out* out, const Chunk& chunk, i64 width) {
  Total sums[strip_width];
  for (i64 column = 0; column < width; ++column) sums[column] = carry_of(args, chunk, column);
  const i64 inner = args.inner;
  for (i64 i = 0, row = chunk.offset; i < chunk.length; ++i, row += inner) {
    KILN_INDEPENDENT
    for (i64 column = 0; column < width; ++column) {
      sums[column] += Total(load(in, row + column));
      if (!only_totals) store(out, row + column, Value<Out>(sums[column]));
    }
  }
  if (!only_totals) return;
  for (i64 column = 0; column < width; ++column) args.context.t2[chunk.total + column] = sums[column];
}

template <bool only_totals, class In, class Out>
KILN_INLINE void scan(const Arguments& args, const In* in, Out* out, i64 begin, i64 end) {
  const i64 strips = (args.inner + strip_width - 1) / strip_width;
  for (i64 task = begin; task < end; ++task) {
    const i64 piece = strips == 1 ? task : task / strips;
    const i64 column = (task - piece * strips) * strip_width;
    const Chunk chunk = chunk_at(args, piece, column);
    if (args.inner > 1) {
      scan_strip<only_totals>(args, in, out, chunk, smaller(strip_width, args.inner - column));
    } else if (only_totals) {
      args.context.t2[chunk.total] = row_total(in + chunk.offset, chunk.length);
    } else {
      scan_row(in + chunk.offset, out + chunk.offset, chunk.length, carry_of(args, chunk));
    }
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const Context& tables = args.context;
  if (args.pass == total_chunks) scan<true>(args, tables.t0, tables.t1, begin, end);
  if (args.pass == scan_totals) scan<false>(args, tables.t2, tables.t2, begin, end);
  if (args.pass == scan_chunks) scan<false>(args, tables.t0, tables.t1, begin, end);
}
