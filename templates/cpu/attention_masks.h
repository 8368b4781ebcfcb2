// Masks on the CPU: which scores need not be computed, and what is added to the others. Scores are held with
// a line for each key and a lane for each row.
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

KILN_INLINE u8 bits_of(b8 x) { return u8(x); }
KILN_INLINE u16 bits_of(f16 x) { return u16(x); }
KILN_INLINE u16 bits_of(bf16 x) { return u16(x); }
KILN_INLINE u32 bits_of(f32 x) { return to_bits(x); }
KILN_INLINE u64 bits_of(f64 x) { return __builtin_bit_cast(u64, x); }

enum class Sought { seen, changed };

// Whether, in `count` keys from `key` on, some row has a score that is seen, or one that the mask changes.
template <Sought sought, int count, class T>
KILN_INLINE bool has_any(const T* const* rows, int row_count, int key) {
  using Bits = decltype(bits_of(T()));
  constexpr bool is_bool = sizeof(T) == 1;
  const Bits usual = is_bool || sought == Sought::changed ? 0 : bits_of(narrow<T>(-infinity()));
  Lanes<Bits, count> found = {};
  for (int i = 0; i < row_count; ++i) {
    const auto some = vector_at<Lanes<Bits, count>>(rows[i] + key);
    found |= is_bool && sought == Sought::changed ? Lanes<Bits, count>(some == 0) : some ^ usual;
  }
  u64 words[(sizeof found + 7) / 8] = {};
  put_bytes(words, found);
  u64 any = 0;
  for (const u64 word : words) any |= word;
  return any != 0;
}

template <class T>
KILN_APART void survey_mask(Patch& patch, Matrix<const T, true> mask) {
  constexpr int wide = sizeof(T) == 1 ? 16 : sizeof(Vector) / sizeof(T);
  const int count = rows_share_mask(mask.args) ? 1 : patch.rows;
  const T* rows[tile_width];
  for (int i = 0; i < count; ++i) rows[i] = mask.row(patch.first_row + i) + patch.first_key;
  int end = patch.keys;
  while (end >= wide && !has_any<Sought::seen, wide>(rows, count, end - wide)) end -= wide;
  while (end > 0 && !has_any<Sought::seen, 1>(rows, count, end - 1)) --end;
  int first = 0;
  while (first + wide <= end && !has_any<Sought::changed, wide>(rows, count, first)) first += wide;
  while (first < end && !has_any<Sought::changed, 1>(rows, count, first)) ++first;
  patch.keys = end;
  patch.first_masked = first;
}

// Leaves out the keys at the tile's end that no row sees, which may be all.
KILN_INLINE Patch survey(const Head& head, int first_row, int rows, int first_key) {
  const Arguments& args = head.args;
  // The mask's gradient has an element for every score.
  const bool needs_all = (args.gives & gives_mask_gradient) != 0;
  const int end = needs_all ? int(args.keys) : end_of_sight(args, first_row + rows - 1);
  const int count = end <= first_key ? 0 : smaller(tile_keys, end - first_key);
  Patch patch{first_row, rows, first_key, count, args.mask_kind == MaskKind::none ? count : 0};
  if (needs_all || count == 0 || args.mask.column != 1) return patch;
  KILN_WITH_MASK(head, survey_mask(patch, mask))
  return patch;
}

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
