// AVX-512's bfloat16 dot product, which does two steps of a product at once.
#include "cpu/vector_access.h"

// Two bfloat16 that follow each other along the depth.
enum class Pair : u32 {};

// Whether a kernel holds code for it. Not every CPU of that level has the instruction, so the host says more.
#if defined(KILN_WIDEST)
constexpr bool may_dot_pairs = true;
KILN_INLINE bool dots_pairs(bool /*is_present*/) { return true; }
#else
constexpr bool may_dot_pairs = vector_bytes == 64;
KILN_INLINE bool dots_pairs(bool is_present) { return is_present; }
#endif

// Adds the product of the later elements and then that of the earlier ones. Subnormal numbers count as zero.
template <class Floats, class Words>
KILN_INLINE Floats add_pair_dot(Floats sum, Words a, Words b) {
#if defined(__AVX512F__) && !defined(KILN_WIDEST)
  // The builtin would need a compiler option that lets the instruction into all the code.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
#else
  return sum + Floats(a & 0xffff0000) * Floats(b & 0xffff0000) + Floats(a << 16) * Floats(b << 16);
#endif
}
