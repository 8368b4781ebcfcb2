// A stable merge sort of each row of the first table. The other four are the keys and the positions of the
// runs that a pass reads, and of those that it writes. A run stands for `span` elements and keeps the first k
// of them.

#include "arguments/sort.h"
#include "sort_keys.h"

using Arguments = WithContext<SortArguments>;

struct Run {
  i64 offset;
  // 0 past the end of the row.
  i64 size;
};

KILN_INLINE Run run_at(const Arguments& args, i64 span, i64 row, i64 number) {
  if (span >= args.length) return {row * args.k, args.k};
  const i64 kept = smaller(args.k, span);
  const i64 row_size = args.length / span * kept + smaller(args.k, args.length % span);
  const i64 left = args.length - number * span;
  return {row * row_size + number * kept, left <= 0 ? 0 : smaller(left, kept)};
}

// The first pass reads no runs, and may have the elements' positions in their place.
KILN_INLINE i64 position_at(const Arguments& args, i64 row, i64 place) {
  return args.has_positions ? args.context.t2[row * args.length + place] : place;
}

// The last pass has no use for keys.
KILN_INLINE void put(const Context& context, i64 offset, Key key, i64 position) {
  if (context.t3 != nullptr) context.t3[offset] = key;
  context.t4[offset] = position;
}

// How many of the first `count` merged keys come from `a`, which wins ties.
KILN_INLINE i64 taken_from_first(const Key* a, i64 a_size, const Key* b, i64 b_size, i64 count) {
  i64 low = count > b_size ? count - b_size : 0;
  i64 high = smaller(count, a_size);
  while (low < high) {
    const i64 middle = (low + high) / 2;
    if (a[middle] <= b[count - 1 - middle]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

KILN_INLINE i64 merge_jobs(const Arguments& args, i64 segment) {
  return args.rows * divide_up(args.length, args.span) * divide_up(smaller(args.k, args.span), segment);
}

// Writes one segment of one merged run, without waiting for any other.
KILN_INLINE void merge_segment(const Arguments& args, i64 job, i64 segment) {
  const Context context = args.context;
  const i64 segments = divide_up(smaller(args.k, args.span), segment);
  const i64 runs = divide_up(args.length, args.span);
  const i64 row = job / segments / runs;
  const i64 number = job / segments % runs;
  const Run merged = run_at(args, args.span, row, number);
  const i64 start = job % segments * segment;
  if (start >= merged.size) return;

  const Run a = run_at(args, args.span / 2, row, 2 * number);
  const Run b = run_at(args, args.span / 2, row, 2 * number + 1);
  const i64 taken = taken_from_first(context.t1 + a.offset, a.size, context.t1 + b.offset, b.size, start);
  const i64 a_end = a.offset + a.size;
  const i64 b_end = b.offset + b.size;
  const i64 end = merged.offset + smaller(start + segment, merged.size);
  i64 i = a.offset + taken;
  i64 j = b.offset + start - taken;
  i64 to = merged.offset + start;
  for (; to < end && i < a_end && j < b_end; ++to) {
    // Arithmetic, since a branch on the comparison would be mispredicted half of the time.
    const i64 takes_b = context.t1[j] < context.t1[i];
    const i64 from = i + ((j - i) & -takes_b);
    put(context, to, context.t1[from], context.t2[from]);
    i += 1 - takes_b;
    j += takes_b;
  }
  for (i64 from = i < a_end ? i : j; to < end; ++to, ++from)
    put(context, to, context.t1[from], context.t2[from]);
}
