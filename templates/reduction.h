// What the reduction templates of both platforms share.

struct Arguments {
  Context context;
  Pointers pointers;
  i64 outputs;
  // Elements for each output.
  i64 count;
  // With several splits, pass 1 leaves partials[split * outputs + output] and pass 2 combines them.
  i64 splits;
  i64 pass;
  Accumulator* partials;
  // GPU only: threads side by side along the run, and how much of it moves in packs.
  i64 group;
  i64 packs;
  // The reduced axes come first, then the kept ones. There is at least one of each.
  i64 reduced_rank;
  i64 kept_rank;
  Axis axes[max_axes];
};

KILN_INLINE void write_result(const Arguments& args, const Offsets& at, const Accumulator& total,
                              u32& fault) {
  // `project` uses only inputs that are the same over the reduced axes; the compiler drops the other loads.
  write(args.pointers, at, project(total, read(args.pointers, at), args.context, fault));
}

// The end of pass 1 for one output.
KILN_INLINE void deliver(const Arguments& args, i64 split, i64 output, const Offsets& at,
                         const Accumulator& total, u32& fault) {
  if (args.splits == 1) {
    write_result(args, at, total, fault);
  } else {
    args.partials[split * args.outputs + output] = total;
  }
}
