// A scan. A task is a chunk of a row, or of a strip of columns.
#include "scan.h"

template <class Items>
KILN_INLINE Accumulator row_total(const Items& items, const Chunk& chunk) {
  Accumulator total = identity();
  i64 i = 0;
  if constexpr (is_arithmetic) {
    constexpr int lanes = 8;
    Accumulator totals[lanes];
    for (Accumulator& each : totals) each = identity();
    for (; i + lanes <= chunk.length; i += lanes) {
      KILN_UNROLL
      for (int lane = 0; lane < lanes; ++lane)
        totals[lane] = combine(totals[lane], items.get(chunk.offset + i + lane, chunk.position + i + lane));
    }
    for (const Accumulator& each : totals) total = combine(total, each);
  }
  for (; i < chunk.length; ++i) total = combine(total, items.get(chunk.offset + i, chunk.position + i));
  return total;
}

template <class Items>
KILN_INLINE void scan_row(const Items& items, const Chunk& chunk, Accumulator carry) {
  i64 i = 0;
  if constexpr (is_arithmetic) {
    // Four elements are combined among themselves first, so that only one step in four waits for the last.
    constexpr int step = 4;
    for (; i + step <= chunk.length; i += step) {
      const i64 offset = chunk.offset + i;
      const i64 position = chunk.position + i;
      Accumulator totals[step] = {items.get(offset, position)};
      KILN_UNROLL
      for (int j = 1; j < step; ++j) totals[j] = combine(totals[j - 1], items.get(offset + j, position + j));
      KILN_UNROLL
      for (int j = 0; j < step; ++j) items.put(offset + j, position + j, combine(carry, totals[j]));
      carry = combine(carry, totals[step - 1]);
    }
  }
  for (; i < chunk.length; ++i) {
    carry = combine(carry, items.get(chunk.offset + i, chunk.position + i));
    items.put(chunk.offset + i, chunk.position + i, carry);
  }
}

template <bool only_totals, class Items>
KILN_INLINE void scan_strip(const Arguments& args, const Items& items, const Chunk& chunk, i64 width) {
  Accumulator totals[strip_width];
  for (i64 column = 0; column < width; ++column) totals[column] = carry_of(args, chunk, column);
  const i64 inner = args.inner;
  for (i64 i = 0, row = chunk.offset; i < chunk.length; ++i, row += inner) {
    KILN_INDEPENDENT
    for (i64 column = 0; column < width; ++column) {
      totals[column] = combine(totals[column], items.get(row + column, chunk.position + i));
      if (!only_totals) items.put(row + column, chunk.position + i, totals[column]);
    }
  }
  if (!only_totals) return;
  for (i64 column = 0; column < width; ++column) totals_of(args).data[chunk.total + column] = totals[column];
}

// Rows too short for a loop of their own are scanned side by side.
KILN_INLINE void scan_short_rows(const Elements items, i64 begin, i64 end) {
  constexpr i64 abreast = 128;
  Accumulator totals[abreast];
  const i64 length = items.length;
  for (i64 first = begin; first < end; first += abreast) {
    const i64 rows = smaller(abreast, end - first);
    for (i64 row = 0; row < rows; ++row) totals[row] = identity();
    for (i64 i = 0; i < length; ++i) {
      KILN_INDEPENDENT
      for (i64 row = 0; row < rows; ++row) {
        const i64 offset = (first + row) * length + i;
        totals[row] = combine(totals[row], items.get(offset, i));
        items.put(offset, i, totals[row]);
      }
    }
  }
}

template <bool only_totals, class Items>
KILN_INLINE void scan(const Arguments& args, const Items items, i64 begin, i64 end) {
  const i64 strips = (args.inner + strip_width - 1) / strip_width;
  for (i64 task = begin; task < end; ++task) {
    const i64 piece = strips == 1 ? task : task / strips;
    const i64 column = (task - piece * strips) * strip_width;
    const Chunk chunk = chunk_at(args, piece, column);
    if (args.inner > 1) {
      scan_strip<only_totals>(args, items, chunk, smaller(strip_width, args.inner - column));
    } else if (only_totals) {
      totals_of(args).data[chunk.total] = row_total(items, chunk);
    } else {
      scan_row(items, chunk, carry_of(args, chunk));
    }
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.pass == scan_chunks && args.inner == 1 && args.chunks == 1 && args.length < 8)
    return scan_short_rows(elements_of(args), begin, end);
  if (args.pass == total_chunks) scan<true>(args, elements_of(args), begin, end);
  if (args.pass == scan_totals) scan<false>(args, totals_of(args), begin, end);
  if (args.pass == scan_chunks) scan<false>(args, elements_of(args), begin, end);
}
