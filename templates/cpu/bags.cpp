// Bags of embeddings whose rows are dense. A task is a strip of one bag's columns. The tables are the weight,
// the members' rows, the bags' bounds, the result, and the members' scales or else the winning rows.
#include "arguments/bags.h"

using Arguments = WithContext<BagsArguments>;

// These two give the same bits as the functions of templates/bags.h.
template <class Tables>
KILN_INLINE void add_strip(const Tables context, i64 row_stride, i64 column, i64 width, i64 first, i64 last,
                           i64 target) {
  f64 sums[strip_width];
  for (i64 j = 0; j < width; ++j) sums[j] = 0;
  for (i64 i = first; i < last; ++i) {
    if (context.t1[i] < 0) continue;
    const auto* row = context.t0 + context.t1[i] * row_stride + column;
    const f64 scale = context.t4[i];
    for (i64 j = 0; j < width; ++j) sums[j] += scale * load(row, j);
  }
  for (i64 j = 0; j < width; ++j) store(context.t3, target + j, sums[j]);
}

template <class Tables>
KILN_INLINE void compare_strip(const Tables context, i64 row_stride, i64 column, i64 width, i64 first,
                               i64 last, i64 target) {
  while (first < last && context.t1[first] < 0) ++first;
  const i64 opening = first < last ? context.t1[first] : -1;
  i64* const winners = context.t4 + target;
  decltype(load(context.t0, 0)) greatest[strip_width];
  for (i64 j = 0; j < width; ++j) {
    winners[j] = opening;
    greatest[j] = opening < 0 ? 0 : load(context.t0, opening * row_stride + column + j);
  }
  for (i64 i = first + 1; i < last; ++i) {
    const i64 row = context.t1[i];
    if (row < 0) continue;
    KILN_INDEPENDENT
    for (i64 j = 0; j < width; ++j) {
      const auto value = load(context.t0, row * row_stride + column + j);
      const bool wins = (greatest[j] == greatest[j]) & !(value <= greatest[j]);
      winners[j] = wins ? row : winners[j];
      greatest[j] = wins ? value : greatest[j];
    }
  }
  for (i64 j = 0; j < width; ++j) store(context.t3, target + j, greatest[j]);
}

template <class Given>
KILN_INLINE void fill_strips(const Given& args, i64 begin, i64 end) {
  const i64 strips = (args.columns + strip_width - 1) / strip_width;
  for (i64 task = begin; task < end; ++task) {
    const i64 bag = task / strips;
    const i64 column = task % strips * strip_width;
    const i64 width = smaller(strip_width, args.columns - column);
    const i64 first = args.context.t2[bag * args.bounds_stride];
    i64 last = args.context.t2[(bag + 1) * args.bounds_stride];
    if ((bag == 0 ? first != 0 : first < 0) || first > last || last > args.index_count) {
      report(args.context, bad_bounds_fault);
      last = first;
    }
    if constexpr (is_maximum) {
      compare_strip(args.context, args.row_stride, column, width, first, last, bag * args.columns + column);
    } else {
      add_strip(args.context, args.row_stride, column, width, first, last, bag * args.columns + column);
    }
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) { fill_strips(args, begin, end); }
