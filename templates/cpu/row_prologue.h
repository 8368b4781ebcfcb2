// Computes rows by an elementwise recipe. Its loop sees only dense operands, so that it vectorises whatever
// the strides: the others pass through a block on the stack, as float16 does to reach the processor's
// conversions.

constexpr i64 stage_size = 512;

template <class Type>
struct Stage {
  alignas(64) Type block[stage_size];

  KILN_INLINE const Type* fetch(const Type* data, i64 offset, i64 stride, i64 count) {
    if (stride == 1) return data + offset;
    if (stride == 0) {
      const Type value = data[offset];
      for (i64 i = 0; i < count; ++i) block[i] = value;
    } else {
      for (i64 i = 0; i < count; ++i) block[i] = data[offset + i * stride];
    }
    return block;
  }
  KILN_INLINE Type* place(Type* data, i64 stride) { return stride == 1 ? data : block; }
  KILN_INLINE void flush(Type* data, i64 stride, i64 count) const {
    if (stride == 1) return;
    for (i64 i = 0; i < count; ++i) data[i * stride] = block[i];
  }
};

template <>
struct Stage<f16> {
  static constexpr int width = sizeof(Floats) / sizeof(f32);
  alignas(64) f32 block[stage_size];

  KILN_INLINE const f32* fetch(const f16* data, i64 offset, i64 stride, i64 count) {
    i64 i = 0;
    for (; stride == 1 && i + width <= count; i += width)
      store_vector(block + i, load_vector(data + offset + i));
    for (; i < count; ++i) block[i] = load(data, offset + i * stride);
    return block;
  }
  KILN_INLINE f32* place(f16*, i64) { return block; }
  KILN_INLINE void flush(f16* data, i64 stride, i64 count) const {
    i64 i = 0;
    for (; stride == 1 && i + width <= count; i += width) store_vector(data + i, load_vector(block + i));
    for (; i < count; ++i) store(data, i * stride, block[i]);
  }
};

template <>
struct Stage<Counter> {
  alignas(64) i64 block[stage_size];

  KILN_INLINE const i64* fetch(Counter, i64 offset, i64 stride, i64 count) {
    for (i64 i = 0; i < count; ++i) block[i] = offset + i * stride;
    return block;
  }
};

// The rows go to `to`, one after another.
__attribute__((noinline)) static void run_prologue(const Arguments& args, i64 first_row, i64 rows,
                                                   Stored* to) {
  const Context context = args.context;
  const i64 length = args.length;
  Pointers pointers = KILN_POINTERS;
  const Strides strides = prologue_strides(args);
  struct {
#define X(name, Type, access) Stage<Type> name;
    KILN_OPERANDS(X)
#undef X
  } stages;
  u32 fault = 0;
  for (i64 row = 0; row < rows; ++row) {
    pointers.y0 = to + row * length;
    for (i64 done = 0; done < length; done += stage_size) {
      const i64 count = smaller(stage_size, length - done);
      const Offsets at = advance(prologue_row(args, first_row + row), strides, done);
#define X(name, Type, access) \
  const auto* name = stages.name.fetch(pointers.name, at.name, strides.name, count);
      KILN_INPUTS(X)
#undef X
#define X(name, Type, access) auto* name = stages.name.place(pointers.name + at.name, strides.name);
      KILN_OUTPUTS(X)
#undef X
      KILN_INDEPENDENT
      for (i64 i = 0; i < count; ++i) {
#define X(name, Type, access) load(name, i),
        const Outputs out = apply({KILN_INPUTS(X)}, context, fault);
#undef X
#define X(name, Type, access) store(name, i, out.name);
        KILN_OUTPUTS(X)
#undef X
      }
#define X(name, Type, access) stages.name.flush(pointers.name + at.name, strides.name, count);
      KILN_OUTPUTS(X)
#undef X
    }
  }
  report(context, fault);
}
