// Positions of elements that are not zero. A task is a chunk.
#include "nonzero.h"

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const Context context = args.context;
  for (i64 chunk = begin; chunk < end; ++chunk) {
    const i64 first = chunk * chunk_length;
    const i64 last = smaller(first + chunk_length, args.length);
    if (args.counts) {
      u16 count = 0;
      for (i64 i = first; i < last; ++i) count += is_set(context, i);
      context.t1[chunk] = count;
      continue;
    }
    // A position is always written, and kept only if it is set, since a branch would often be mispredicted.
    const i64 end_slot = context.t1[chunk];
    for (i64 i = first, slot = first_slot(context, chunk); i < last && slot < end_slot; ++i) {
      context.t2[slot] = i;
      slot += is_set(context, i);
    }
  }
}
