// Keeps the elements with the k least keys of each segment of each row, in the order in which they lie. Of
// equal keys the earliest stay. The tables are the values and their positions, and then those that are kept.

#include "arguments/sort.h"
#include "sort_keys.h"

using Arguments = WithContext<TopkArguments>;

struct Segment {
  // In its row, and in the tables that are read and written.
  i64 position;
  i64 from;
  i64 to;
  int size;
  int kept;
};

KILN_INLINE Segment segment_at(const Arguments& args, i64 task) {
  const i64 segments = divide_up(args.length, args.segment);
  const i64 row = task / segments;
  const i64 position = task % segments * args.segment;
  const i64 size = smaller(args.segment, args.length - position);
  return {position, row * args.length + position, row * args.kept + task % segments * args.k, int(size),
          int(smaller(size, args.k))};
}

// Makes the segment's element `i` the kept one at `place`.
KILN_INLINE void keep(const Arguments& args, const Segment& segment, int place, int i) {
  const Context& context = args.context;
  context.t2[segment.to + place] = context.t0[segment.from + i];
  context.t3[segment.to + place] = args.has_positions ? context.t1[segment.from + i] : segment.position + i;
}
