// Running sums along the middle dimension of a contiguous [outer, length, inner], in chunks of that
// dimension. The tables are the input, the result, and the chunks' totals as [outer, chunks, inner].

#include "arguments/scan.h"

using Arguments = WithContext<ScanArguments>;

// f64 or i64.
using Total = decltype(+*Context::t2);

// One chunk of one line, or of several neighbouring ones.
struct Chunk {
  i64 offset;
  i64 length;
  // Its place among the totals.
  i64 total;
  bool has_carry;
};

KILN_INLINE Chunk chunk_at(const Arguments& args, i64 piece, i64 column) {
  const i64 line = args.chunks == 1 ? piece : piece / args.chunks;
  const i64 start = (piece - line * args.chunks) * args.chunk_length;
  return {(line * args.length + start) * args.inner + column, smaller(args.chunk_length, args.length - start),
          piece * args.inner + column, args.pass == scan_chunks && start != 0};
}

// The sum of the line's earlier chunks, once the totals have been scanned.
KILN_INLINE Total carry_of(const Arguments& args, const Chunk& chunk, i64 column = 0) {
  return chunk.has_carry ? args.context.t2[chunk.total - args.inner + column] : Total(0);
}

KILN_INLINE f64 plus(f64 a, f64 b) { return a + b; }
KILN_INLINE i64 plus(i64 a, i64 b) { return wrapping_add(a, b); }
