// The transcendental functions on the CPU. With g++ and glibc's libmvec, loops call their vector forms.
#include "cpu/exponentials.h"

#ifdef KILN_LIBMVEC
#define KILN_HAS_VECTOR_FORM __attribute__((simd("notinbranch"), const))
#else
#define KILN_HAS_VECTOR_FORM __attribute__((const))
#endif

// Declared under other names, so that the compiler does not turn a sin and a cos into a sincos, which stays
// scalar.
#define KILN_UNARY(name, Type, symbol)                               \
  KILN_HAS_VECTOR_FORM Type libm_##name(Type) noexcept asm(#symbol); \
  KILN_INLINE Type name(Type x) { return libm_##name(x); }
#define KILN_BINARY(name, Type, symbol)                                    \
  KILN_HAS_VECTOR_FORM Type libm_##name(Type, Type) noexcept asm(#symbol); \
  KILN_INLINE Type name(Type x, Type y) { return libm_##name(x, y); }

#define X(name) KILN_UNARY(name, f32, name##f) KILN_UNARY(name, f64, name)
X(exp2)
X(expm1)
X(log)
X(log2)
X(log10)
X(log1p)
X(sin)
X(cos)
X(tan)
X(asin)
X(acos)
X(atan)
X(sinh)
X(cosh)
X(acosh)
X(asinh)
X(atanh)
X(erfc)
#undef X
KILN_UNARY(erf, f64, erf)
KILN_UNARY(exp, f64, exp)
KILN_UNARY(tanh, f64, tanh)
KILN_BINARY(pow, f32, powf)
KILN_BINARY(pow, f64, pow)
KILN_BINARY(atan2, f32, atan2f)
KILN_BINARY(atan2, f64, atan2)
KILN_BINARY(hypot, f32, hypotf)
KILN_BINARY(hypot, f64, hypot)

// lgamma has no vector form, and the plain one writes a sign to a global variable.
f64 libm_lgamma(f64, int*) noexcept asm("lgamma_r");
KILN_INLINE f64 lgamma(f64 x) {
  int sign = 0;
  return libm_lgamma(x, &sign);
}
KILN_INLINE f32 lgamma(f32 x) { return f32(lgamma(f64(x))); }

// libm finds the quotient a bit at a time. While it is a whole number that a float holds, one fused
// multiply-add gives the exact remainder, or the remainder less one divisor where the division rounded up.
KILN_INLINE f64 fmod(f64 x, f64 y) {
  if (has_multiply_add) {
    const f64 divisor = fabs(y);
    const f64 quotient = trunc(fabs(x) / divisor);
    const f64 rest = multiply_add(-quotient, divisor, fabs(x));
    if (quotient < 0x1p52 && rest == rest) return copysign(rest < 0 ? rest + divisor : rest, x);
  }
  return __builtin_fmod(x, y);
}

// For float32, six such steps of 50 bits cover every quotient, with no branch to keep the loop from
// vectorising.
KILN_INLINE f32 fmod(f32 x, f32 y) {
  if (!has_multiply_add) return __builtin_fmodf(x, y);
  const f64 divisor = fabs(y);
  const f64 inverse = 1 / divisor;
  f64 rest = fabs(x);
  const auto reduce = [&](f64 scale) KILN_LAMBDA {
    rest = multiply_add(-rint(rest * (inverse * (1 / scale))), divisor * scale, rest);
  };
  reduce(0x1p250);
  reduce(0x1p200);
  reduce(0x1p150);
  reduce(0x1p100);
  reduce(0x1p50);
  reduce(1);
  const f32 magnitude = f32(rest < 0 ? rest + divisor : rest);
  return fabs(x) < fabs(y) ? x : copysign(magnitude, x);
}

// libm and libmvec disagree in the last bit, so equal elements would differ between a loop's body and its
// tail. KILN_SAME_BITS gives this kernel its own scalar function, which takes one lane of the vector one.
#ifdef KILN_LIBMVEC
#define KILN_PREFIX_16_f32 "_ZGVbN4"
#define KILN_PREFIX_16_f64 "_ZGVbN2"
#define KILN_PREFIX_32_f32 "_ZGVdN8"
#define KILN_PREFIX_32_f64 "_ZGVdN4"
#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#define KILN_PREFIX_f32 "_ZGVeN16"
#define KILN_PREFIX_f64 "_ZGVeN8"
#define KILN_EACH_NARROWER(DEFINE, name, Type) \
  DEFINE(name, Type, 16, KILN_PREFIX_16_##Type) DEFINE(name, Type, 32, KILN_PREFIX_32_##Type)
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#define KILN_PREFIX_f32 KILN_PREFIX_32_f32
#define KILN_PREFIX_f64 KILN_PREFIX_32_f64
#define KILN_EACH_NARROWER(DEFINE, name, Type) DEFINE(name, Type, 16, KILN_PREFIX_16_##Type)
#else
constexpr int vector_bytes = 16;
#define KILN_PREFIX_f32 KILN_PREFIX_16_f32
#define KILN_PREFIX_f64 KILN_PREFIX_16_f64
#define KILN_EACH_NARROWER(DEFINE, name, Type)
#endif
#define KILN_SUFFIX_f32 "f"
#define KILN_SUFFIX_f64 ""
using f32_lanes = f32 __attribute__((vector_size(vector_bytes)));
using f64_lanes = f64 __attribute__((vector_size(vector_bytes)));

// Repeats the lanes to fill a wider vector, or keeps the first ones for a narrower.
template <class To, class From>
KILN_INLINE To resized(From x) {
  To result;
  for (unsigned i = 0; i < sizeof(To) / sizeof(x[0]); ++i) result[i] = x[i % (sizeof(From) / sizeof(x[0]))];
  return result;
}

// g++ may give a strided loop narrower vectors, and libmvec's forms for those differ in the last bit too.
#define KILN_NARROW_1(name, Type, bytes, prefix)                                          \
  using Type##_##bytes = Type __attribute__((vector_size(bytes)));                        \
  Type##_##bytes narrow_##name(Type##_##bytes) asm(prefix "v_" #name KILN_SUFFIX_##Type); \
  Type##_##bytes narrow_##name(Type##_##bytes x) {                                        \
    return resized<Type##_##bytes>(lanes_##name(resized<Type##_lanes>(x)));               \
  }
#define KILN_NARROW_2(name, Type, bytes, prefix)                                                           \
  using Type##_##bytes = Type __attribute__((vector_size(bytes)));                                         \
  Type##_##bytes narrow_##name(Type##_##bytes, Type##_##bytes) asm(prefix "vv_" #name KILN_SUFFIX_##Type); \
  Type##_##bytes narrow_##name(Type##_##bytes x, Type##_##bytes y) {                                       \
    return resized<Type##_##bytes>(lanes_##name(resized<Type##_lanes>(x), resized<Type##_lanes>(y)));      \
  }

// Subtracting a vector of zeros spreads a number over the lanes and keeps the sign of -0.
#define KILN_SAME_BITS_1(name, Type)                                                             \
  Type##_lanes lanes_##name(Type##_lanes) asm(KILN_PREFIX_##Type "v_" #name KILN_SUFFIX_##Type); \
  Type one_lane_##name(Type) asm(#name KILN_SUFFIX_##Type);                                      \
  Type one_lane_##name(Type x) { return lanes_##name(x - Type##_lanes{})[0]; }                   \
  KILN_EACH_NARROWER(KILN_NARROW_1, name, Type)
#define KILN_SAME_BITS_2(name, Type)                                                                       \
  Type##_lanes lanes_##name(Type##_lanes,                                                                  \
                            Type##_lanes) asm(KILN_PREFIX_##Type "vv_" #name KILN_SUFFIX_##Type);          \
  Type one_lane_##name(Type, Type) asm(#name KILN_SUFFIX_##Type);                                          \
  Type one_lane_##name(Type x, Type y) { return lanes_##name(x - Type##_lanes{}, y - Type##_lanes{})[0]; } \
  KILN_EACH_NARROWER(KILN_NARROW_2, name, Type)
#else
#define KILN_SAME_BITS_1(name, Type)
#define KILN_SAME_BITS_2(name, Type)
#endif
