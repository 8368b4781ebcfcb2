// The register tile: the one loop in which the CPU multiplies, for products, convolutions and attention. A
// strip of a few rows of the left operand meets a panel of a few vectors of columns of the right one.
//
//     RegisterTile<height> tile;
//     tile.multiply(depth, strip, row_step, 1, panel, tile_width);
//     tile.each([&](int i, int j, Vector sum) KILN_LAMBDA { store_vector(out + i * n + j * lanes, sum); });
//
// Each sum takes its terms in order, so its bits do not depend on the tile's shape or on its place there.
#include "cpu/vector_access.h"

// The sums, a step of the panel and an element of the strip fill the registers: 15 of the 16 that SSE and
// AVX2 have, or 29 of the 32 of AVX-512 and NEON. So a tile is at most 64 columns wide.
constexpr int tile_height = 6;
#if defined(__AVX512F__) || defined(__aarch64__) || defined(KILN_WIDEST)
constexpr int tile_vectors = 4;
#else
constexpr int tile_vectors = 2;
#endif
constexpr int tile_width = tile_vectors * lanes;

// Rounds once where the processor can, whatever the compiler's options.
template <class V>
KILN_INLINE V fused(V a, V b, V c) {
  constexpr bool is_f32 = is_same_type<Sum, f32>;
  constexpr bool is_f64 = is_same_type<Sum, f64>;
#ifdef __AVX512F__
  if constexpr (is_f32 && sizeof a == 64) return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
  if constexpr (is_f64 && sizeof a == 64) return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4);
#endif
#ifdef __FMA__
  if constexpr (is_f32 && sizeof a == 32) return __builtin_ia32_vfmaddps256(a, b, c);
  if constexpr (is_f64 && sizeof a == 32) return __builtin_ia32_vfmaddpd256(a, b, c);
#endif
#if defined(__aarch64__) && !defined(__clang__)
  if constexpr (is_f32 && sizeof a == 16) return __builtin_aarch64_fmav4sf(a, b, c);
  if constexpr (is_f64 && sizeof a == 16) return __builtin_aarch64_fmav2df(a, b, c);
#endif
  return a * b + c;
}

// `sum = fused(a, b, sum)`. With few registers to spare, g++ would move sums from one to another.
template <class V>
KILN_INLINE void add_product(V& sum, V a, V b) {
#if defined(__FMA__) && !defined(KILN_WIDEST) && !defined(__clang__)
  if constexpr (is_same_type<Sum, f32>) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return;
  } else if constexpr (is_same_type<Sum, f64>) {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return;
  }
#endif
  sum = fused(a, b, sum);
}

// Hides where a pointer or an index came from. g++ would otherwise keep a register, or a place on the stack,
// for each address in an unrolled loop.
template <class T>
KILN_INLINE void conceal(T& value) {
  asm("" : "+r"(value));
}

// It stays in registers as long as every index is a constant, so lambdas need KILN_LAMBDA.
template <int height = tile_height, int vectors = tile_vectors>
struct RegisterTile {
  Vector sums[height][vectors] = {};

  // One step of the depth. `left(i)` is a `Sum` of row i, and `right(j)` is the panel's vector j.
  template <class Left, class Right>
  KILN_INLINE void add(Left left, Right right) {
    Vector columns[vectors];
    KILN_UNROLL
    for (int j = 0; j < vectors; ++j) columns[j] = right(j);
    KILN_UNROLL
    for (int i = 0; i < height; ++i) {
      const Vector factor = broadcast(left(i));
      KILN_UNROLL
      for (int j = 0; j < vectors; ++j) add_product(sums[i][j], factor, columns[j]);
    }
  }

  // Adds `depth` steps, `unrolled` at a time. Element (i, p) of the strip is at `i * row_step + p *
  // depth_step`. Step p of the panel is dense, starts at `p * panel_step`, and is widened as it is read.
  template <int unrolled = 4, class T>
  KILN_INLINE void multiply(i64 depth, const Sum* strip, i64 row_step, i64 depth_step, const T* panel,
                            i64 panel_step) {
    const Sum* rows[height];
    KILN_UNROLL
    for (int i = 0; i < height; ++i) {
      rows[i] = strip + i * row_step;
      if (!__builtin_constant_p(row_step)) conceal(rows[i]);
    }
    i64 done = 0;
    for (; depth >= unrolled; depth -= unrolled, done += unrolled * depth_step) {
      conceal(done);
      KILN_UNROLL
      for (int p = 0; p < unrolled; ++p, panel += panel_step) {
        add([&](int i) KILN_LAMBDA { return (rows[i] + done)[p * depth_step]; },
            [&](int j) KILN_LAMBDA { return load_vector(panel + j * lanes); });
      }
    }
    if constexpr (unrolled > 1) multiply<1>(depth, strip + done, row_step, depth_step, panel, panel_step);
  }

  // Calls `visit(i, j, sums[i][j])`, which may take the sum by reference.
  template <class Visit>
  KILN_INLINE void each(Visit visit) {
    KILN_UNROLL
    for (int i = 0; i < height; ++i) {
      KILN_UNROLL
      for (int j = 0; j < vectors; ++j) visit(i, j, sums[i][j]);
    }
  }
};

template <int number>
struct Constant {
  static constexpr int value = number;
};

// Calls `use(Constant<count>{})`, for a count from 1 to `most`, such as the height of a last strip.
template <int most, class Use>
KILN_INLINE void with_constant(int count, Use use) {
  if constexpr (most > 1) {
    if (count < most) return with_constant<most - 1>(count, use);
  }
  use(Constant<most>{});
}
