// The scores of a panel of rows for a tile of keys. They are held with a line for each key and a lane for
// each row, so a softmax never works across lanes, and neither keys nor values need transposing.
#include "cpu/attention_masks.h"
#include "cpu/lane_sums.h"

KILN_INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }

// For arguments that are not positive. What would be nearly too small to hold is zero, since arithmetic that
// underflows is slow.
KILN_INLINE Vector decay(Vector x) {
  constexpr bool is_f32 = sizeof(Sum) == 4;
  using Bits = decltype(x < x);
  // Adding this rounds to an integer n, and leaves the exponent field of 2^n in the low bits.
  constexpr Sum rounder = is_f32 ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
  const Vector shifted = fused(x, broadcast(1.4426950408889634), broadcast(rounder));
  const Vector n = shifted - rounder;
  // One float32 for log(2) errs by 2e-9 n, which only weights that hardly count can show.
  Vector r = fused(n, broadcast(-0.6931471805599453), x);
  Vector p;
  if constexpr (is_f32) {
    // A minimax fit, within 1e-7.
    p = broadcast(0.00829030573);
    constexpr Sum coefficients[] = {0.0418979749, 0.166676372, 0.499991506, 0.999999702, 1};
    KILN_UNROLL
    for (const Sum coefficient : coefficients) p = fused(p, r, broadcast(coefficient));
  } else {
    r = fused(n, broadcast(-0x1.a39ef35793c76p-33), fused(n, broadcast(-0x1.62e42feep-1), x));
    p = broadcast(1);
    KILN_UNROLL
    for (int power = 13; power > 0; --power) p = fused(p, r * Sum(1.0 / power), broadcast(1));
  }
  const Vector result = p * Vector(Bits(shifted) << (is_f32 ? 23 : 52));
  return Vector(Bits(result) & ~(x < (is_f32 ? -80 : -690)));
}

// Few rows are done with a tile in less time than it takes to come from memory, so they ask for the next.
template <int count>
KILN_APART void dot_products(Rows scores, Rows keys, int key_count, Rows rows, const Awaited next) {
  for (int key = 0; key < key_count; ++key) {
    next.fetch(key);
    Vector sums[4] = {};
    for (i64 j = 0; j < rows.step; j += width_step) {
      const Vector low = load_vector(keys[key] + j);
      const Vector high = load_vector(keys[key] + j + lanes);
      KILN_UNROLL
      for (int i = 0; i < count; ++i)
        sums[i] =
            fused(load_vector(rows[i] + j + lanes), high, fused(load_vector(rows[i] + j), low, sums[i]));
    }
    sum_four(scores[key], 1, sums);
  }
}

// So few rows would leave most of a panel's lanes idle, as when decoding.
KILN_INLINE bool are_few(int rows) { return rows <= smaller(lanes, 8); }

// A block's queries, or its gradients of the output, both as rows and as panels.
struct RowBlock {
  Rows rows;
  Sum* panels;

  KILN_INLINE RowBlock(Slot& slot, i64 count, i64 width)
      : rows(take_rows(slot, count, padded(width))), panels(slot.take(count * rows.step)) {}

  KILN_INLINE void read(Matrix<Element, true> from, int first, int count, i64 width, Sum factor) const {
    read_rows(rows, from, first, count, width, factor);
    if (!are_few(count)) pack_panels(panels, rows, count);
  }

  // Each key times each of the patch's rows, which start at the block's row `first`.
  KILN_INLINE void meet(Rows products, Rows keys, i64 width, const Patch& patch, int first,
                        const Awaited& next = {}) const {
    if (!are_few(patch.rows)) {
      const Rows panel{panels + first * rows.step, tile_width};
      return multiply<false>(products, keys, panel, patch.keys, patch.rows, width, false);
    }
    for (int key = 0; key < patch.keys; ++key) store_vector(products[key], Vector{});
    for (int i = 0; i < patch.rows; i += 4) {
      with_constant<4>(patch.rows - i, [&](auto count) KILN_LAMBDA {
        dot_products<count.value>(products.from(0, i), keys, patch.keys, rows.from(first + i),
                                  i == 0 ? next : Awaited{});
      });
    }
  }
};

// Scales are in the queries already.
KILN_INLINE void find_scores(Rows scores, const Head& head, const RowBlock& queries, Rows keys,
                             const Patch& patch, int first, const Awaited& next = {}) {
  queries.meet(scores, keys, head.args.key_width, patch, first, next);
  if (patch.first_masked < patch.keys) apply_mask(scores, head, patch);
  hide_later_keys(scores, head.args, patch);
}

// Dropout's factors for one vector of rows.
KILN_APART void draw_factors(Sum (&factors)[tile_keys][lanes], const Head& head, const Patch& patch,
                             int first) {
  const Dropout dropout(head.args);
  i64 draws[lanes];
  for (int i = 0; i < lanes; ++i) draws[i] = Dropout::first_draw(head, patch.first_row + first + i);
  for (int key = 0; key < patch.keys; key += key % 8 == 6 ? 10 : 2) {
    const int draw = Dropout::draw_of(patch.first_key + key);
#pragma GCC unroll 1
    for (int i = 0; i < lanes; ++i) {
      KILN_UNROLL
      for (int word = 0; word < 4; ++word)
        factors[key + word % 2 + word / 2 * 8][i] = dropout.factor(draws[i] + draw, word);
    }
  }
}
