// An optimizer's step. A task is a parameter in the first pass, and a chunk in the second.
#include "optimizer.h"

// It takes copies, which no store can change, so they stay in registers.
KILN_INLINE void update_run(const Factors factors, const Entry entry, i64 first, i64 last) {
  KILN_INDEPENDENT
  for (i64 i = first; i < last; ++i) update_element(factors, entry, i);
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (is_skipped(args)) return;
  if (args.prepares) {
    for (i64 i = begin; i < end; ++i) prepare(args.context, *args.entries[i].tally);
    return;
  }
  while (begin < end) {
    const Stretch stretch = stretch_of(args, begin, end);
    const Entry& entry = args.entries[stretch.entry];
    update_run(entry.tally->factors, entry, stretch.first, stretch.first + stretch.length);
    begin += chunks_before(stretch.length);
  }
}
