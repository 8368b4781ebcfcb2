// An optimizer's step. A task is a parameter in the first pass, and a chunk in the second.
#include "optimizer.h"

// It takes copies, which no store can change, so they stay in registers.
KILN_INLINE void update_run(const Factors factors, const Entry entry, i64 first, i64 last) {
  KILN_INDEPENDENT
  for (i64 i = first; i < last; ++i) update_element(factors, entry, i);
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.prepares) {
    for (i64 i = begin; i < end; ++i) prepare(args.context, *args.entries[i].tally);
    return;
  }
  while (begin < end) {
    const Entry& entry = args.entries[find_entry(args, begin)];
    const i64 stop = smaller(end, entry.chunks_end);
    update_run(entry.tally->factors, entry, chunk_start(entry, begin),
               smaller(chunk_start(entry, stop), entry.length));
    begin = stop;
  }
}
