// Changes many gradients in place. A task is a chunk.
#include "gradients.h"

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const Real operand = operand_of(args.context, args.number);
  if (is_needless(operand)) return;
  u32 overflows = 0;
  while (begin < end) {
    const Stretch stretch = stretch_of(args, begin, end);
    Element* data = args.entries[stretch.entry].data + stretch.first;
    KILN_INDEPENDENT
    for (i64 i = 0; i < stretch.length; ++i) change(data, i, operand, overflows);
    begin += chunks_before(stretch.length);
  }
  report_overflows(args.context, overflows);
}
