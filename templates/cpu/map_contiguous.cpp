// One dense run. A task is an element.
#include "cpu/map_run.h"

struct Arguments {
  Context context;
  Pointers pointers;
};

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  u32 fault = 0;
  if (begin < end) map_run(args.context, args.pointers, {}, along_run({}, {}, begin), end - begin, fault);
  report(args.context, fault);
}
