// What the shared headers need from the host compiler. Everything here is free of branches, so that loops
// vectorise.
#include "types.h"

#define KILN_INLINE inline __attribute__((always_inline))
#define KILN_LAMBDA __attribute__((always_inline))
#define KILN_ENTRY extern "C" __attribute__((visibility("default"))) void KILN_KERNEL

// An output is either exactly an input or apart from it, so iterations never depend on each other.
#ifdef __clang__
#define KILN_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define KILN_UNROLL _Pragma("unroll")
#else
#define KILN_INDEPENDENT _Pragma("GCC ivdep")
#define KILN_UNROLL _Pragma("GCC unroll 16")
#endif
#define KILN_NOT_UNROLLED _Pragma("GCC unroll 1")

KILN_INLINE u32 to_bits(f32 x) { return __builtin_bit_cast(u32, x); }
KILN_INLINE f32 from_bits(u32 x) { return __builtin_bit_cast(f32, x); }

KILN_INLINE f32 half_to_float(u16 half) {
  const i32 magnitude = half & 0x7fff;
  const u32 normal = (magnitude << 13) + ((127 - 15) << 23);
  const u32 subnormal = to_bits(f32(magnitude) * 0x1p-24f);
  const u32 not_finite = (magnitude << 13) | 0x7f800000;
  const u32 finite = magnitude < 0x400 ? subnormal : normal;
  return from_bits((u32(half & 0x8000) << 16) | (magnitude < 0x7c00 ? finite : not_finite));
}

KILN_INLINE u16 float_to_half(f32 x) {
  const i32 magnitude = to_bits(x) & 0x7fffffff;
  const i32 normal = (magnitude - ((127 - 15) << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  // The last place of 0.5 is 2^-24, so adding it rounds to a whole number of the smallest halves.
  const i32 subnormal = to_bits(from_bits(magnitude) + 0.5f) - to_bits(0.5f);
  const i32 bounded = normal < 0x7c00 ? normal : 0x7c00;
  const i32 number = magnitude < ((127 - 14) << 23) ? subnormal : bounded;
  return ((to_bits(x) >> 16) & 0x8000) | (magnitude > 0x7f800000 ? 0x7e00 : number);
}

#define X(name)                                                  \
  KILN_INLINE f32 name(f32 x) { return __builtin_##name##f(x); } \
  KILN_INLINE f64 name(f64 x) { return __builtin_##name(x); }
X(fabs)
X(floor)
X(ceil)
X(trunc)
X(rint)
X(sqrt)
#undef X

KILN_INLINE f32 rsqrt(f32 x) { return 1 / sqrt(x); }
KILN_INLINE f64 rsqrt(f64 x) { return 1 / sqrt(x); }
KILN_INLINE f32 copysign(f32 x, f32 sign) { return __builtin_copysignf(x, sign); }
KILN_INLINE f64 copysign(f64 x, f64 sign) { return __builtin_copysign(x, sign); }

// Contraction is off, so that a value does not depend on which loop computed it. This asks for it by name.
#if defined(__FMA__) || defined(__aarch64__)
constexpr bool has_multiply_add = true;
KILN_INLINE f32 multiply_add(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
KILN_INLINE f64 multiply_add(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
#else
constexpr bool has_multiply_add = false;
KILN_INLINE f32 multiply_add(f32 a, f32 b, f32 c) { return a * b + c; }
KILN_INLINE f64 multiply_add(f64 a, f64 b, f64 c) { return a * b + c; }
#endif
