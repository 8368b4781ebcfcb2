// What the shared headers need from NVRTC, which has the maths functions built in.
#include "types.h"

#define KILN_INLINE __device__ __forceinline__
#define KILN_UNROLL _Pragma("unroll")
// Without a number of blocks to aim for, ptxas spills registers to fit one block more.
#define KILN_ENTRY __launch_bounds__(block_threads, 1) KILN_KERNEL

KILN_INLINE u32 to_bits(f32 x) { return __float_as_uint(x); }
KILN_INLINE f32 from_bits(u32 x) { return __uint_as_float(x); }

// The CPU has quicker ways to these.
KILN_INLINE f32 one_plus_exp(f32 x) { return 1 + exp(x); }
KILN_INLINE f32 normal_distribution(f32 x) { return 0.5f * (1 + erf(x * 0.70710678f)); }

KILN_INLINE f32 half_to_float(u16 half) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
  return x;
}

KILN_INLINE u16 float_to_half(f32 x) {
  u16 half;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return half;
}
