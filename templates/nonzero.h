// The positions of the elements that are not zero. The tables are the input, a number for each chunk of it,
// and the positions. The first pass writes each chunk's count; the second reads the running sums of those
// counts.

#include "arguments/nonzero.h"

using Arguments = WithContext<NonzeroArguments>;

KILN_INLINE bool is_set(const Context& context, i64 position) { return load(context.t0, position) != 0; }

KILN_INLINE i64 first_slot(const Context& context, i64 chunk) {
  return chunk == 0 ? 0 : context.t1[chunk - 1];
}
