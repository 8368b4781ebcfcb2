// One element.

struct Arguments {
  Context context;
  Pointers pointers;
};

KILN_ENTRY(const Arguments& args, i64, i64) {
  u32 fault = 0;
  write(args.pointers, {}, apply(read(args.pointers, {}), args.context, fault));
  report(args.context, fault);
}
