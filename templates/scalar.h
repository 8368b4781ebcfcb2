// The scalar mathematics that both compilers read. The platform's header comes first.

KILN_INLINE f32 infinity() { return from_bits(0x7f800000); }
KILN_INLINE f32 not_a_number() { return from_bits(0x7fc00000); }

template <class T>
KILN_INLINE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
KILN_INLINE T widen(T x) {
  return x;
}
KILN_INLINE bool widen(b8 x) { return u8(x) != 0; }
KILN_INLINE f32 widen(f16 x) { return half_to_float(u16(x)); }
KILN_INLINE f32 widen(bf16 x) { return from_bits(u32(x) << 16); }

template <class T>
KILN_INLINE T narrow(Value<T> x) {
  return T(x);
}
template <>
KILN_INLINE f16 narrow<f16>(f32 x) {
  return f16(float_to_half(x));
}
template <>
KILN_INLINE bf16 narrow<bf16>(f32 x) {
  const u32 bits = to_bits(x);
  return bf16((x != x ? 0x7fc00000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}
template <>
KILN_INLINE exact_bf16 narrow<exact_bf16>(f32 x) {
  return exact_bf16(to_bits(x) >> 16);
}

template <class T>
KILN_INLINE Value<T> load(const T* data, i64 offset) {
  return widen(data[offset]);
}
KILN_INLINE i64 load(Counter counter, i64 offset) { return counter.start + offset; }

template <class T>
KILN_INLINE void store(T* data, i64 offset, Value<T> value) {
  data[offset] = narrow<T>(value);
}

// Signed overflow is undefined, and NVRTC has no switch that makes it wrap.
KILN_INLINE i32 wrapping_add(i32 a, i32 b) { return u32(a) + u32(b); }
KILN_INLINE i32 wrapping_sub(i32 a, i32 b) { return u32(a) - u32(b); }
KILN_INLINE i32 wrapping_mul(i32 a, i32 b) { return u32(a) * u32(b); }
KILN_INLINE i64 wrapping_add(i64 a, i64 b) { return u64(a) + u64(b); }
KILN_INLINE i64 wrapping_sub(i64 a, i64 b) { return u64(a) - u64(b); }
KILN_INLINE i64 wrapping_mul(i64 a, i64 b) { return u64(a) * u64(b); }

// `b` is not zero. The lowest integer divided by -1 would raise a signal on x86.
template <class T>
KILN_INLINE T quotient(T a, T b) {
  return b == -1 ? T(0 - u64(a)) : T(a / b);
}
template <class T>
KILN_INLINE T leftover(T a, T b) {
  return b == -1 ? T(0) : T(a % b);
}

template <class T>
KILN_INLINE T integer_pow(T base, T exponent) {
  if (exponent < 0) {
    if (base == -1) return (exponent & 1) != 0 ? -1 : 1;
    return base == 1;
  }
  u64 result = 1;
  u64 square = base;
  for (u64 rest = exponent; rest != 0; rest >>= 1) {
    if ((rest & 1) != 0) result *= square;
    square *= square;
  }
  return T(result);
}

// Philox4x32-10 (Salmon et al., 2011) of the counter (index, offset). `word` picks 32 of its 128 bits.
KILN_INLINE i32 philox(i64 seed, i64 offset, i64 index, i32 word) {
  u32 c0 = u32(index);
  u32 c1 = u32(u64(index) >> 32);
  u32 c2 = u32(offset);
  u32 c3 = u32(u64(offset) >> 32);
  u32 k0 = u32(seed);
  u32 k1 = u32(u64(seed) >> 32);
  KILN_UNROLL
  for (int round = 0; round < 10; ++round) {
    const u64 p0 = u64(0xD2511F53) * c0;
    const u64 p1 = u64(0xCD9E8D57) * c2;
    c0 = u32(p1 >> 32) ^ c1 ^ k0;
    c1 = u32(p1);
    c2 = u32(p0 >> 32) ^ c3 ^ k1;
    c3 = u32(p0);
    k0 += 0x9E3779B9;
    k1 += 0xBB67AE85;
  }
  return word == 0 ? c0 : word == 1 ? c1 : word == 2 ? c2 : c3;
}

// 64 random bits as an integer below `range`, which is read as unsigned.
KILN_INLINE i64 random_below(i32 high, i32 low, i64 range) {
  const u64 bits = u64(u32(high)) << 32 | u32(low);
#ifdef __CUDACC_RTC__
  return bits % u64(range);
#else
  // The division leaves the loop. The quotient that its result gives is right, or one too small.
  const u64 quotient = u64((unsigned __int128)(bits) * (~u64(0) / u64(range)) >> 64);
  const u64 rest = bits - quotient * u64(range);
  return rest < u64(range) ? rest : rest - u64(range);
#endif
}
