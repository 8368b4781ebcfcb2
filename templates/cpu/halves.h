// No compiler makes the instructions that convert float16 from a loop. Where the processor has them, dense
// float16 operands therefore go through float32 buffers, a block at a time.

// An operand that is used where it lies.
template <class Type, bool is_dense, int size>
struct HalfBlock {
  KILN_INLINE void fetch(Pointer<Type>, i64, i64) {}
  KILN_INLINE Value<Type> get(Pointer<Type> data, i64 offset, i64) const { return load(data, offset); }
  KILN_INLINE void put(Pointer<Type> data, i64 offset, i64, Value<Type> value) { store(data, offset, value); }
  KILN_INLINE void flush(Pointer<Type>, i64, i64) const {}
};

#if defined(KILN_HAS_F16) && defined(__F16C__)
constexpr bool buffers_halves = true;

template <int size>
struct HalfBlock<f16, true, size> {
  // With `using`, clang would keep the vectors' own alignment.
  typedef i16 Halves __attribute__((vector_size(16), aligned(2), may_alias));
  typedef f32 Floats __attribute__((vector_size(32), aligned(4), may_alias));

  alignas(32) f32 values[size];

  template <class Eight, class One>
  KILN_INLINE static void convert(i64 count, Eight eight, One one) {
    i64 i = 0;
#pragma GCC unroll 4
    for (; i + 8 <= count; i += 8) eight(i);
    KILN_NOT_UNROLLED
    for (; i < count; ++i) one(i);
  }

  KILN_INLINE void fetch(const f16* data, i64 offset, i64 count) {
    data += offset;
    convert(
        count,
        [&](i64 i)
            KILN_LAMBDA { *(Floats*)(values + i) = __builtin_ia32_vcvtph2ps256(*(const Halves*)(data + i)); },
        [&](i64 i) KILN_LAMBDA { values[i] = __builtin_ia32_vcvtph2ps(Halves{i16(data[i])})[0]; });
  }
  KILN_INLINE f32 get(const f16*, i64, i64 i) const { return values[i]; }
  KILN_INLINE void put(f16*, i64, i64 i, f32 value) { values[i] = value; }
  KILN_INLINE void flush(f16* data, i64 offset, i64 count) const {
    constexpr int to_nearest = 0;
    data += offset;
    convert(
        count,
        [&](i64 i) KILN_LAMBDA {
          *(Halves*)(data + i) = __builtin_ia32_vcvtps2ph256(*(const Floats*)(values + i), to_nearest);
        },
        [&](i64 i)
            KILN_LAMBDA { data[i] = f16(__builtin_ia32_vcvtps2ph256(Floats{values[i]}, to_nearest)[0]); });
  }
};
#else
constexpr bool buffers_halves = false;
#endif
