// A reduction of one element.

struct Arguments {
  Context context;
  Pointers pointers;
};

extern "C" __global__ void KILN_ENTRY(const Arguments args) {
  u32 fault = 0;
  const Inputs in = read(args.pointers, {});
  write(args.pointers, {},
        project(combine(identity(), map(in, args.context, fault)), in, args.context, fault));
  report(args.context, fault);
}
