// Products of 16-bit integers, of which each 32-bit lane adds two to its sum.
#include "cpu/vector_access.h"

using Ints = Lanes<i32>;

// Whether a kernel holds code for VNNI, where that is one instruction. Not every CPU of the level has it, so
// the host says more. Older compilers come with assemblers that do not know its AVX form.
#if defined(KILN_WIDEST) || !defined(__AVX2__)
constexpr bool may_use_vnni = false;
#elif defined(__AVX512F__) || __GNUC__ >= 11 || __clang_major__ >= 12
constexpr bool may_use_vnni = true;
#else
constexpr bool may_use_vnni = false;
#endif

KILN_INLINE Ints repeated_word(const i32* word) {
#if defined(__AVX2__) && !defined(KILN_WIDEST)
  // This is only a load, where the instruction for integers also takes a turn in a vector unit on AMD's CPUs.
  Ints all;
  asm("vbroadcastss %1, %0" : "=v"(all) : "m"(*word));
  return all;
#else
  return Ints{} + *word;
#endif
}

template <bool uses_vnni>
KILN_INLINE void add_short_dot(Ints& sum, Ints a, Ints b) {
#if defined(__AVX2__) && !defined(KILN_WIDEST)
  // The builtin would need a compiler option that lets the instruction into all the code.
  if constexpr (uses_vnni && vector_bytes == 64) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else if constexpr (uses_vnni) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  } else {
    // As two statements, g++ would reorder the additions until it runs out of registers.
    Ints products;
    asm("vpmaddwd %3, %2, %1\n vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  }
#elif defined(__SSE2__) && !defined(__AVX__) && !defined(KILN_WIDEST)
  sum += Ints(__builtin_ia32_pmaddwd128(Lanes<i16, 8>(a), Lanes<i16, 8>(b)));
#else
  sum += (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}
