// The scores of a panel of rows for a tile of keys. They are held with a line for each key and a lane for
// each row, so a softmax never works across lanes, and neither keys nor values need transposing.
#include "cpu/attention_buffers.h"

// Up to `tile_width` rows, and the keys of one tile that they need.
struct Patch {
  int first_row;
  int rows;
  int first_key;
  int keys;
  // The mask changes no score of the keys before this one.
  int first_masked;
};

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

// Counts in bytes, so that the loop takes a whole vector of a boolean mask at once.
template <class T>
KILN_APART void survey_row(const T* mask, int count, int& end, int& first_masked) {
  static_assert(tile_keys < 256);
  u8 seen = 0;
  u8 plain = 255;
  u8 position = 0;
  for (int key = 0; key < count; ++key, ++position) {
    bool is_seen, is_plain;
    if constexpr (sizeof(T) == 1) {
      is_seen = is_plain = u8(mask[key]) != 0;
    } else if constexpr (sizeof(T) == 2) {
      is_seen = mask[key] != narrow<T>(hidden());
      is_plain = mask[key] == T();
    } else {
      is_seen = mask[key] != T(hidden());
      is_plain = mask[key] == 0;
    }
    const u8 after = u8(position + 1) & -u8(is_seen);
    const u8 place = position | -u8(is_plain);
    seen = after > seen ? after : seen;
    plain = place < plain ? place : plain;
  }
  if (seen > end) end = seen;
  if (plain < first_masked) first_masked = plain;
}

// Leaves out the keys at the tile's end that no row sees, which may be all.
KILN_APART Patch survey(const Head& head, int first_row, int rows, int first_key) {
  const Arguments& args = head.args;
  // The mask's gradient has an element for every score.
  const bool needs_all = (args.gives & gives_mask_gradient) != 0;
  const int end = needs_all ? int(args.keys) : end_of_sight(args, first_row + rows - 1);
  const int count = end <= first_key ? 0 : smaller(tile_keys, end - first_key);
  Patch patch{first_row, rows, first_key, count, args.mask_kind == MaskKind::none ? count : 0};
  if (needs_all || count == 0 || args.mask.column != 1) return patch;
  patch.keys = 0;
  patch.first_masked = count;
  const int distinct = rows_share_mask(args) ? 1 : rows;
  for (int i = 0; i < distinct && (patch.keys < count || patch.first_masked > 0); ++i) {
    KILN_WITH_MASK(head,
                   survey_row(mask.row(first_row + i) + first_key, count, patch.keys, patch.first_masked))
  }
  return patch;
}

template <int count>
KILN_APART void dot_products(Rows scores, Rows keys, int key_count, Rows rows) {
  for (int key = 0; key < key_count; ++key) {
    Vector sums[count] = {};
    for (i64 j = 0; j < rows.step; j += width_step) {
      const Vector low = load_vector(keys[key] + j);
      const Vector high = load_vector(keys[key] + j + lanes);
      KILN_UNROLL
      for (int i = 0; i < count; ++i)
        sums[i] =
            fused(load_vector(rows[i] + j + lanes), high, fused(load_vector(rows[i] + j), low, sums[i]));
    }
    KILN_UNROLL
    for (int i = 0; i < count; ++i) scores[key][i] = sum_of_lanes(sums[i]);
  }
}

// So few rows would leave most of a panel's lanes idle, as when decoding.
KILN_INLINE bool are_few(int rows) { return rows <= smaller(lanes, 8); }

// A block's queries, or its gradients of the output, both as rows and as panels.
struct RowBlock {
  Rows rows;
  Sum* panels;

  KILN_INLINE RowBlock(Slot& slot, i64 width)
      : rows(take_rows(slot, block_rows, padded(width))), panels(slot.take(block_rows * rows.step)) {}

  KILN_INLINE void read(Matrix<Element, true> from, int first, int count, i64 width, Sum factor) const {
    read_rows(rows, from, first, count, width, factor);
    if (!are_few(count)) pack_panels(panels, rows, count);
  }

  // Each key times each of the patch's rows, which start at the block's row `first`.
  KILN_INLINE void meet(Rows products, Rows keys, i64 width, const Patch& patch, int first) const {
    if (!are_few(patch.rows)) {
      const Rows panel{panels + first * rows.step, tile_width};
      return multiply<false>(products, keys, panel, patch.keys, patch.rows, width, false);
    }
    for (int key = 0; key < patch.keys; ++key) store_vector(products[key], Vector{});
    for (int i = 0; i < patch.rows; i += 4) {
      with_constant<4>(patch.rows - i, [&](auto count) KILN_LAMBDA {
        dot_products<count.value>(products.from(0, i), keys, patch.keys, rows.from(first + i));
      });
    }
  }
};

// A hidden score is hidden even if it is NaN.
KILN_INLINE void add_bias(Sum* scores, Vector bias) {
  store_vector(scores, bias == hidden() ? bias : load_vector(scores) + bias);
}

template <class T>
KILN_APART void read_biases(Sum* to, const T* from, i64 step, int count) {
  const int whole = step == 1 && sizeof(T) != 2 ? count : 0;
  for (int key = 0; key < whole; ++key) to[key] = bias_of(from[key]);
  for (int key = whole; key < count; ++key) to[key] = bias_of(from[key * step]);
}

KILN_INLINE void read_biases(Sum* to, const Head& head, int row, int first_key, int count){
    KILN_WITH_MASK(head, read_biases(to, &mask.at(row, first_key), mask.steps.column, count))}

KILN_APART void apply_mask(Rows scores, const Head& head, const Patch& patch) {
  const int count = patch.keys - patch.first_masked;
  const int first_key = patch.first_key + patch.first_masked;
  scores = scores.from(patch.first_masked);
  Sum biases[lanes][tile_keys];
  if (rows_share_mask(head.args)) {
    read_biases(biases[0], head, patch.first_row, first_key, count);
    for (int key = 0; key < count; ++key) {
      for (int i = 0; i < patch.rows; i += lanes) add_bias(scores[key] + i, broadcast(biases[0][key]));
    }
    return;
  }
  __builtin_memset(biases, 0, sizeof biases);
  for (int first = 0; first < patch.rows; first += lanes) {
    for (int i = 0; i < smaller(lanes, patch.rows - first); ++i)
      read_biases(biases[i], head, patch.first_row + first + i, first_key, count);
    for (int key = 0; key < count; key += lanes) {
      Vector square[lanes];
      KILN_UNROLL
      for (int i = 0; i < lanes; ++i) square[i] = load_vector(biases[i] + key);
      transpose(square);
      for (int j = 0; j < smaller(lanes, count - key); ++j) add_bias(scores[key + j] + first, square[j]);
    }
  }
}

KILN_APART void hide_later_keys(Rows scores, const Arguments& args, const Patch& patch) {
  const auto seen_by = [&](int i) KILN_LAMBDA {
    const int end = end_of_sight(args, patch.first_row + smaller(i, patch.rows - 1));
    return end <= patch.first_key ? 0 : smaller(end - patch.first_key, tile_keys);
  };
  for (int first = 0; first < patch.rows && seen_by(first) < patch.keys; first += lanes) {
    Sum counts[lanes];
    for (int i = 0; i < lanes; ++i) counts[i] = seen_by(first + i);
    const Vector seen = load_vector(counts);
    for (int key = seen_by(first); key < patch.keys; ++key) {
      Sum* line = scores[key] + first;
      store_vector(line, Sum(key) < seen ? load_vector(line) : broadcast(hidden()));
    }
  }
}

// Scales are in the queries already.
KILN_INLINE void find_scores(Rows scores, const Head& head, const RowBlock& queries, Rows keys,
                             const Patch& patch, int first) {
  queries.meet(scores, keys, head.args.key_width, patch, first);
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
