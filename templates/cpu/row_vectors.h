// The vectors in which the CPU works along a row. Each special instruction has a portable twin.
#include "cpu/libm.h"
#include "row_terms.h"

#if defined(__AVX512F__)
#define KILN_ROW_BYTES 64
#elif defined(__AVX2__)
#define KILN_ROW_BYTES 32
#else
#define KILN_ROW_BYTES 16
#endif

template <class T, int count>
struct VectorOf {
  typedef T Type __attribute__((vector_size(count * sizeof(T))));
};

constexpr int lanes = KILN_ROW_BYTES / sizeof(Real);
using Floats = VectorOf<f32, KILN_ROW_BYTES / 4>::Type;
using Doubles = VectorOf<f64, KILN_ROW_BYTES / 8>::Type;
using Words = VectorOf<u32, KILN_ROW_BYTES / 4>::Type;
using Ints = VectorOf<i32, KILN_ROW_BYTES / 4>::Type;
using Halves = VectorOf<i16, KILN_ROW_BYTES / 4>::Type;
using Vector = VectorOf<Real, lanes>::Type;

// The argument of an AVX-512 instruction that leaves its rounding as usual.
constexpr int usual_rounding = 4;

KILN_INLINE Real fused(Real a, Real b, Real c) { return multiply_add(a, b, c); }
#if KILN_ROW_BYTES == 64
KILN_INLINE Floats fused(Floats a, Floats b, Floats c) {
  return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, usual_rounding);
}
KILN_INLINE Doubles fused(Doubles a, Doubles b, Doubles c) {
  return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, usual_rounding);
}
#elif KILN_ROW_BYTES == 32
KILN_INLINE Floats fused(Floats a, Floats b, Floats c) { return __builtin_ia32_vfmaddps256(a, b, c); }
KILN_INLINE Doubles fused(Doubles a, Doubles b, Doubles c) { return __builtin_ia32_vfmaddpd256(a, b, c); }
#else
template <class V>
KILN_INLINE V fused(V a, V b, V c) {
  if (!has_multiply_add) return a * b + c;
  for (unsigned i = 0; i < sizeof a / sizeof a[0]; ++i) a[i] = multiply_add(a[i], b[i], c[i]);
  return a;
}
#endif

KILN_INLINE Real magnitude(Real x) { return fabs(x); }
KILN_INLINE Vector magnitude(Vector x) { return Vector(Words(x) & ~Words(-Vector{})); }

KILN_INLINE Real decay(Real x) { return exp(x); }

KILN_INLINE Doubles decay(Doubles x) {
#ifdef KILN_LIBMVEC
  return lanes_exp(x);
#else
  for (unsigned i = 0; i < sizeof x / 8; ++i) x[i] = exp(x[i]);
  return x;
#endif
}

// The `exp` of exponentials.h, without the steps that only a large result needs.
KILN_INLINE Floats decay(Floats given) {
  const auto all = [](f32 value) KILN_LAMBDA { return value - Floats{}; };
  const Words vanishes = Words(given < -104.0f);
  const Floats x = Floats(Words(given) & ~vanishes);
  // The low bits become the exponent field of 2^(n + 64), which is normal even where the result is not.
  constexpr f32 rounder = 0x1.8p23f + 127 + 64;
  const Floats shifted = fused(x, all(1.44269504f), all(rounder));
  const Floats n = shifted - rounder;
  const Floats r = fused(n, all(-1.42860677e-6f), fused(n, all(-0x1.62e4p-1f), x));
  Floats p = fused(r, all(0.00139465008f), all(0.00836662203f));
  p = fused(fused(fused(p, r, all(0.0416662805f)), r, all(0.16666542f)), r, all(0.5f));
  const Floats power = Floats(Words(shifted) << 23);
  return Floats(Words(fused(power, fused(p, r * r, r), power) * 0x1p-64f) & ~vanishes);
}

// No access needs an aligned address.
template <class V>
KILN_INLINE V bytes_at(const void* data) {
  V value;
  __builtin_memcpy(&value, data, sizeof value);
  return value;
}
template <class T, class V>
KILN_INLINE void put_bytes(T* data, V value) {
  typedef V Unaligned __attribute__((aligned(1), may_alias));
  *reinterpret_cast<Unaligned*>(data) = value;
}

KILN_INLINE Floats load_vector(const f32* data) { return bytes_at<Floats>(data); }
KILN_INLINE Doubles load_vector(const f64* data) { return bytes_at<Doubles>(data); }
KILN_INLINE void store_vector(f32* data, Floats x) { put_bytes(data, x); }
KILN_INLINE void store_vector(f64* data, Doubles x) { put_bytes(data, x); }

KILN_INLINE Floats load_vector(const bf16* data) {
  const Halves halves = bytes_at<Halves>(data);
  // g++ would convert each half of the vector apart.
#if KILN_ROW_BYTES == 32 && !defined(__clang__)
  return Floats(Words(__builtin_ia32_pmovsxwd256(halves)) << 16);
#elif KILN_ROW_BYTES == 64 && !defined(__clang__)
  return Floats(Words(__builtin_ia32_pmovsxwd512_mask(halves, Ints{}, -1)) << 16);
#else
  return Floats(Words(__builtin_convertvector(halves, Ints)) << 16);
#endif
}

KILN_INLINE void store_vector(bf16* data, Floats x) {
  const Words rounded = (Words(x) + 0x7fff + ((Words(x) >> 16) & 1)) >> 16;
  const Ints bits = x != x ? Ints{} + 0x7fc0 : Ints(rounded);
  put_bytes(data, __builtin_convertvector(bits, Halves));
}

KILN_INLINE Floats load_vector(const f16* data) {
#if KILN_ROW_BYTES == 64
  return __builtin_ia32_vcvtph2ps512_mask(bytes_at<Halves>(data), Floats{}, -1, usual_rounding);
#elif KILN_ROW_BYTES == 32
  return __builtin_ia32_vcvtph2ps256(bytes_at<Halves>(data));
#else
  f32 values[KILN_ROW_BYTES / 4];
  for (int i = 0; i < KILN_ROW_BYTES / 4; ++i) values[i] = load(data, i);
  return load_vector(values);
#endif
}

KILN_INLINE void store_vector(f16* data, Floats x) {
  constexpr int to_nearest = 0;
#if KILN_ROW_BYTES == 64
  put_bytes(data, __builtin_ia32_vcvtps2ph512_mask(x, to_nearest, Halves{}, -1));
#elif KILN_ROW_BYTES == 32
  put_bytes(data, __builtin_ia32_vcvtps2ph256(x, to_nearest));
#else
  for (int i = 0; i < KILN_ROW_BYTES / 4; ++i) store(data, i, x[i]);
#endif
}

// Combines a vector's lanes, half against half.
template <int count = lanes, class V, class Combine>
KILN_INLINE Real fold_lanes(V x, Combine combine) {
  if constexpr (count * sizeof(Real) > 16) {
    using Half = typename VectorOf<Real, count / 2>::Type;
    const auto halves = __builtin_bit_cast(PairOf<Half>, x);
    return fold_lanes<count / 2>(combine(halves.first, halves.second), combine);
  } else if constexpr (count == 4) {
    x = combine(x, V{x[2], x[3], x[2], x[3]});
    return combine(x[0], x[1]);
  } else {
    return combine(x[0], x[1]);
  }
}
