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
#define KILN_FUSED __attribute__((noinline))
#else
#define KILN_FUSED __attribute__((noinline, optimize("fp-contract=fast")))
#endif

using Vector = Sum __attribute__((vector_size(vector_bytes)));
using Quad = Sum __attribute__((vector_size(4 * sizeof(Sum))));

constexpr int lanes = vector_bytes / sizeof(Sum);
constexpr int panel_width = 2 * lanes;
// Twelve sums, two vectors of b and one of a fill AVX2's sixteen registers.
constexpr int panel_height = 6;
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

KILN_INLINE void transpose_quads(Sum* to, i64 to_step, const Element* from, i64 from_step) {
  Quad q[4];
  KILN_UNROLL
  for (int i = 0; i < 4; ++i) q[i] = vector_at<Quad>(from + i * from_step);
  // Interleaving twice transposes. Compilers turn each of these lists into one shuffle.
  KILN_UNROLL
  for (int round = 0; round < 2; ++round) {
    const Quad a = q[0], b = q[1], c = q[2], d = q[3];
    q[0] = Quad{a[0], c[0], a[1], c[1]};
    q[1] = Quad{a[2], c[2], a[3], c[3]};
    q[2] = Quad{b[0], d[0], b[1], d[1]};
    q[3] = Quad{b[2], d[2], b[3], d[3]};
  }
  KILN_UNROLL
  for (int i = 0; i < 4; ++i) put(to + i * to_step, q[i]);
}
