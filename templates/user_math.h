// The functions that a user's snippet may call beyond those of kiln's own kernels. NVRTC has them built in.
#ifndef __CUDACC_RTC__

template <class A, class B>
KILN_INLINE auto min(A a, B b) {
  return (b < a) | (a != a) ? b : a;
}
template <class A, class B>
KILN_INLINE auto max(A a, B b) {
  return (b > a) | (a != a) ? b : a;
}
template <class T>
KILN_INLINE T abs(T x) {
  return x < 0 ? -x : x;
}
KILN_INLINE f32 abs(f32 x) { return fabs(x); }
KILN_INLINE f64 abs(f64 x) { return fabs(x); }

#define X(T)                                                         \
  KILN_INLINE T fmin(T a, T b) { return min(a, b); }                 \
  KILN_INLINE T fmax(T a, T b) { return max(a, b); }                 \
  KILN_INLINE T fma(T a, T b, T c) { return multiply_add(a, b, c); } \
  KILN_INLINE T pow(T x, int n) { return pow(x, T(n)); }             \
  KILN_INLINE bool isnan(T x) { return x != x; }                     \
  KILN_INLINE bool isinf(T x) { return fabs(x) == infinity(); }      \
  KILN_INLINE bool isfinite(T x) { return fabs(x) < infinity(); }
X(f32)
X(f64)
#undef X
KILN_INLINE f64 pow(f32 x, f64 y) { return pow(f64(x), y); }
KILN_INLINE f64 pow(f64 x, f32 y) { return pow(x, f64(y)); }

// C's names for the float32 forms.
// clang-format off
#define X(name) KILN_INLINE f32 name##f(f32 x) { return name(x); }
X(fabs) X(floor) X(ceil) X(trunc) X(rint) X(sqrt) X(rsqrt) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10)
X(log1p) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(erf) X(erfc)
X(acosh) X(asinh) X(atanh) X(lgamma)
#undef X
#define X(name) KILN_INLINE f32 name##f(f32 x, f32 y) { return name(x, y); }
X(pow) X(atan2) X(fmod) X(fmin) X(fmax) X(copysign) X(hypot)
#undef X
// clang-format on

#endif
