// The registers in which the CPU forms sums of products.
#include "sums.h"

// Tests define KILN_WIDEST to run AVX-512's shapes, and the portable twins of its instructions, on any CPU.
#if defined(__AVX512F__) || defined(KILN_WIDEST)
constexpr int vector_bytes = 64;
#elif defined(__AVX__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

// A sum's rounding depends on the blocking anyway, so these loops may fuse their multiplications and
// additions.
#ifdef __clang__
#pragma clang fp contract(fast)
#endif

using Vector = Sum __attribute__((vector_size(vector_bytes)));

constexpr int lanes = vector_bytes / sizeof(Sum);
// Whether the operands can be read as they are stored.
constexpr bool is_native = sizeof(Element) == sizeof(Sum);

// Neither needs an aligned address.
template <class V = Vector>
KILN_INLINE V vector_at(const void* data) {
  V value;
  __builtin_memcpy(&value, data, sizeof value);
  return value;
}
template <class V>
KILN_INLINE void put(Sum* data, V value) {
  __builtin_memcpy(data, &value, sizeof value);
}
