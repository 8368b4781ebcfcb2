// One element.

struct Arguments {
  Context context;
  Pointers pointers;
};

extern "C" __global__ void KILN_ENTRY(const Arguments args) {
  u32 fault = 0;
  write(args.pointers, {}, apply(read(args.pointers, {}), args.context, fault));
  report(args.context, fault);
}
