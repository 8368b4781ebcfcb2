// A scan along the middle dimension of a contiguous [outer, length, inner], in chunks of that dimension.
// `map` reads an element from the tables, `combine` joins an earlier total and a later one, and `project`
// writes an element's results. The third table holds the chunks' totals as [outer, chunks, inner].

#include "arguments/scan.h"

using Arguments = WithContext<ScanArguments>;

static_assert(sizeof(Accumulator) <= 8 * total_words);

// What the first and the last pass scan. Offsets and positions are in the order of the scan.
struct Elements {
  Context context;
  i64 length;
  i64 inner;

  KILN_INLINE Inputs place(i64 offset, i64 position) const {
    if (!is_reversed) return {offset, position, inner, length};
    const i64 mirrored = length - 1 - position;
    return {offset + (mirrored - position) * inner, mirrored, inner, length};
  }
  KILN_INLINE Accumulator get(i64 offset, i64 position) const {
    u32 fault = 0;
    return map(place(offset, position), context, fault);
  }
  KILN_INLINE void put(i64 offset, i64 position, const Accumulator& total) const {
    u32 fault = 0;
    project(total, place(offset, position), context, fault);
  }
};

// What the second pass scans.
struct Totals {
  Accumulator* data;

  KILN_INLINE Accumulator get(i64 offset, i64) const { return data[offset]; }
  KILN_INLINE void put(i64 offset, i64, const Accumulator& total) const { data[offset] = total; }
};

KILN_INLINE Elements elements_of(const Arguments& args) { return {args.context, args.length, args.inner}; }
KILN_INLINE Totals totals_of(const Arguments& args) {
  return {reinterpret_cast<Accumulator*>(args.context.t2)};
}

// One chunk of one line, or of several neighbouring ones.
struct Chunk {
  // Of its first element.
  i64 offset;
  i64 position;
  i64 length;
  // Its place among the totals.
  i64 total;
};

KILN_INLINE Chunk chunk_at(const Arguments& args, i64 piece, i64 column) {
  const i64 line = args.chunks == 1 ? piece : piece / args.chunks;
  const i64 start = (piece - line * args.chunks) * args.chunk_length;
  return {(line * args.length + start) * args.inner + column, start,
          smaller(args.chunk_length, args.length - start), piece * args.inner + column};
}

// The total of the line's earlier chunks, once the totals have been scanned.
KILN_INLINE Accumulator carry_of(const Arguments& args, const Chunk& chunk, i64 column = 0) {
  if (args.pass != scan_chunks || chunk.position == 0) return identity();
  return totals_of(args).data[chunk.total - args.inner + column];
}
