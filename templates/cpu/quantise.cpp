// A task is a group of one row.
#include "quantise.h"

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  for (i64 index = begin; index < end; ++index) quantise_group(args, index);
}
