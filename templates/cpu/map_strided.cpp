// Any layout, as runs along the fastest axis. A task is an element.
#include "cpu/loops.h"
#include "cpu/map_run.h"

struct Arguments {
  Context context;
  Pointers pointers;
  i64 rank;
  Axis axes[max_axes];
};

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  u32 fault = 0;
  for_each_run(args.axes, args.rank, {}, begin, end, [&](const Offsets& start, i64 length) KILN_LAMBDA {
    map_run(args.context, args.pointers, args.axes[0].strides, start, length, fault);
  });
  report(args.context, fault);
}
