// The same loop where the processor converts float16. No compiler makes those instructions from a loop, so
// dense float16 operands go through float32 buffers, a block at a time.

constexpr int block_size = 256;

// An operand that is used where it lies.
template <class Type, bool is_buffered>
struct Block {
  KILN_INLINE void fetch(Pointer<Type>, i64, i64) {}
  KILN_INLINE Value<Type> get(Pointer<Type> data, i64 offset, i64) const { return load(data, offset); }
  KILN_INLINE void put(Pointer<Type> data, i64 offset, i64, Value<Type> value) { store(data, offset, value); }
  KILN_INLINE void flush(Pointer<Type>, i64, i64) const {}
};

template <>
struct Block<f16, true> {
  using Halves = i16 __attribute__((vector_size(16), aligned(2), may_alias));
  using Floats = f32 __attribute__((vector_size(32), may_alias));

  alignas(32) f32 values[block_size];

  KILN_INLINE void fetch(const f16* data, i64 offset, i64 count) {
    i64 i = 0;
    for (; i + 8 <= count; i += 8)
      *(Floats*)(values + i) = __builtin_ia32_vcvtph2ps256(*(const Halves*)(data + offset + i));
    for (; i < count; ++i) values[i] = __builtin_ia32_vcvtph2ps(Halves{i16(data[offset + i])})[0];
  }
  KILN_INLINE f32 get(const f16*, i64, i64 i) const { return values[i]; }
  KILN_INLINE void put(f16*, i64, i64 i, f32 value) { values[i] = value; }
  KILN_INLINE void flush(f16* data, i64 offset, i64 count) const {
    constexpr int to_nearest = 0;
    i64 i = 0;
    for (; i + 8 <= count; i += 8)
      *(Halves*)(data + offset + i) = __builtin_ia32_vcvtps2ph256(*(const Floats*)(values + i), to_nearest);
    for (; i < count; ++i)
      data[offset + i] = f16(__builtin_ia32_vcvtps2ph256(Floats{values[i]}, to_nearest)[0]);
  }
};

KILN_INLINE void map_run(const Context context, const Pointers pointers, const Strides strides,
                         const Offsets start, i64 length, u32& fault) {
#define X(name, Type, access) Block<Type, access == dense || access == transposed> name;
  KILN_OPERANDS(X)
#undef X
  for (i64 done = 0; done < length; done += block_size) {
    const i64 count = smaller<i64>(block_size, length - done);
    const Offsets first = along_run(start, strides, done);
#define X(name, Type, access) name.fetch(pointers.name, first.name, count);
    KILN_INPUTS(X)
#undef X
    KILN_ELEMENT_LOOP
    for (i64 i = 0; i < count; ++i) {
      const Offsets at = along_run(first, strides, i);
#define X(name, Type, access) name.get(pointers.name, at.name, i),
      const Outputs out = apply({KILN_INPUTS(X)}, context, fault);
#undef X
#define X(name, Type, access) name.put(pointers.name, at.name, i, out.name);
      KILN_OUTPUTS(X)
#undef X
    }
#define X(name, Type, access) name.flush(pointers.name, first.name, count);
    KILN_OUTPUTS(X)
#undef X
  }
}
