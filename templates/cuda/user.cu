// A user's kernel, with its own grid and block.

struct Arguments {
  Context context;
};

extern "C" __attribute__((global)) void KILN_KERNEL(const Arguments args) { kiln_call(args.context); }
