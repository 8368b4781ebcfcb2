// What all of attention's templates share: where the operands are, the mask, dropout, and a row's end. See
// Note [Attention's rows].
#include "arguments/attention.h"
#include "sums.h"

using Arguments = WithContext<AttentionArguments>;

KILN_INLINE Sum score_scale(const Arguments& args) { return args.context.n0; }
KILN_INLINE Sum kept_scale(const Arguments& args) { return args.context.n1; }
KILN_INLINE Sum* scratch_of(const Arguments& args) { return args.context.t8; }
KILN_INLINE Sum hidden() { return -infinity(); }

KILN_INLINE i64 tiles_in(i64 size, i64 tile) { return (size + tile - 1) / tile; }
KILN_INLINE int query_of(const Arguments& args, int row) {
  return int(u64(u32(row)) * u32(args.group_multiplier) >> args.group_shift);
}
// One past the last key that a causal mask leaves to the row.
KILN_INLINE int end_of_sight(const Arguments& args, int row) {
  return int(smaller(args.keys, query_of(args, row) + args.lead + 1));
}
// The first row that a causal mask lets see the key.
KILN_INLINE int first_to_see(const Arguments& args, int key) {
  return key <= args.lead ? 0 : int(smaller(args.rows, (key - args.lead) * args.group));
}

// A matrix with a row for each key, or one with attention's rows.
template <class T, bool is_grouped>
struct Matrix {
  const Arguments& args;
  const AttentionSteps& steps;
  T* data;

  KILN_INLINE i64 offset(int row) const {
    if (!is_grouped) return row * steps.row;
    const int query = query_of(args, row);
    return query * steps.row + (row - query * int(args.group)) * steps.head;
  }
  KILN_INLINE T* row(int index) const { return data + offset(index); }
  KILN_INLINE T& at(int index, i64 column) const { return row(index)[column * steps.column]; }
};

// One key head of one batch entry, with its group of query heads.
struct Head {
  const Arguments& args;
  i64 index;
  i64 batch;
  i64 key_head;

  // A narrow index saves a GPU registers.
  template <class Int>
  KILN_INLINE Head(const Arguments& all, Int i)
      : args(all), index(i), batch(i / Int(all.key_heads)), key_head(i % Int(all.key_heads)) {}

  template <class T>
  KILN_INLINE Matrix<T, true> rows(T* data, const AttentionSteps& steps) const {
    return {args, steps, data + batch * steps.batch + key_head * args.group * steps.head};
  }
  template <class T>
  KILN_INLINE Matrix<T, false> keys(T* data, const AttentionSteps& steps) const {
    return {args, steps, data + batch * steps.batch + key_head * steps.head};
  }

  KILN_INLINE auto query() const { return rows(args.context.t0, args.query); }
  KILN_INLINE auto key() const { return keys(args.context.t1, args.key); }
  KILN_INLINE auto value() const { return keys(args.context.t2, args.value); }
  // The mask comes as bytes, so that one kernel serves all its dtypes.
  template <class T>
  KILN_INLINE auto mask() const {
    return rows(reinterpret_cast<const T*>(args.context.t3), args.mask);
  }
  KILN_INLINE auto output() const { return rows(args.context.t6, args.output); }
  // What a row's scores are shifted by, and the reciprocal of the sum of their exponentials. A log-sum-exp
  // would lose the second beside a mask of -1e9.
  KILN_INLINE auto statistics() const { return rows(args.context.t7, args.statistics); }

#ifdef KILN_ATTENTION_BACKWARD
  KILN_INLINE auto mask_gradient() const { return rows(args.context.t9, args.mask_gradient); }
  KILN_INLINE auto output_gradient() const { return rows(args.context.t10, args.output_gradient); }
  KILN_INLINE auto query_gradient() const { return rows(args.context.t11, args.query_gradient); }
  KILN_INLINE auto key_gradient() const { return keys(args.context.t12, args.key_gradient); }
  KILN_INLINE auto value_gradient() const { return keys(args.context.t13, args.value_gradient); }
#else
  KILN_INLINE auto logsumexp() const { return rows(args.context.t9, args.logsumexp); }
  // One split's share of a row: its weighted values, its greatest score, and its sum of weights.
  KILN_INLINE Sum* partial(int row, int split) const {
    return scratch_of(args) + ((index * args.rows + row) * args.splits + split) * (args.value_width + 2);
  }
#endif
};

// Runs the statements with `mask` in its own type, if there is one. NVRTC refuses generic lambdas.
#define KILN_WITH_MASK(head, ...)                                                             \
  if (head.args.mask_kind == MaskKind::boolean) {                                             \
    const auto mask = head.mask<b8>();                                                        \
    __VA_ARGS__;                                                                              \
  } else if (head.args.mask_kind == MaskKind::float32) {                                      \
    const auto mask = head.mask<f32>();                                                       \
    __VA_ARGS__;                                                                              \
  } else if (sizeof(Element) != sizeof(f32) && head.args.mask_kind == MaskKind::like_query) { \
    const auto mask = head.mask<Element>();                                                   \
    __VA_ARGS__;                                                                              \
  }

KILN_INLINE Sum bias_of(b8 is_seen) { return widen(is_seen) ? 0 : hidden(); }
template <class T>
KILN_INLINE Sum bias_of(T added) {
  return widen(added);
}
// As with a padding mask, or any mask when decoding.
KILN_INLINE bool rows_share_mask(const Arguments& args) {
  return args.mask.row == 0 && (args.mask.head == 0 || args.group == 1);
}

// A weight's fate depends only on its batch entry, query head, query and key. One draw of Philox decides keys
// k, k + 1, k + 8 and k + 9, for an even k below 8 in each sixteen: those that a tensor core gives one
// thread.
struct Dropout {
  i64 seed;
  i64 offset;
  i64 drop_below;
  Sum kept;

  KILN_INLINE explicit Dropout(const Arguments& args)
      : seed(wrapping_add(*args.context.t4, args.seed)),
        offset(wrapping_add(*args.context.t5, args.offset)),
        drop_below(args.drop_below),
        kept(kept_scale(args)) {}

  static KILN_INLINE i64 first_draw(const Head& head, int row) {
    const Arguments& args = head.args;
    const int query = query_of(args, row);
    const i64 queries = query_of(args, int(args.rows));
    const i64 position = ((head.index - query) * args.group + row) * queries + query;
    return position * tiles_in(args.keys, 16) * 4;
  }
  static KILN_INLINE int draw_of(u32 key) { return key / 16 * 4 + key % 8 / 2; }
  static KILN_INLINE int word_of(u32 key) { return key % 2 + key / 8 % 2 * 2; }

  KILN_INLINE Sum factor(i64 draw, int word) const {
    return u32(philox(seed, offset, draw, word)) < u32(drop_below) ? 0 : kept;
  }
};

// What to subtract from scores whose greatest is `peak`.
KILN_INLINE Sum shift_for(Sum peak) { return peak == hidden() ? 0 : peak; }
// A row that sees nothing gives zeros.
KILN_INLINE Sum reciprocal_of(Sum total) { return total == 0 ? 0 : 1 / total; }

#ifndef KILN_ATTENTION_BACKWARD
// Stores what a row has besides its values.
KILN_INLINE void store_totals(const Head& head, int row, int split, Sum peak, Sum total, bool is_partial) {
  const Arguments& args = head.args;
  if (is_partial) {
    Sum* totals = head.partial(row, split) + args.value_width;
    totals[0] = peak;
    totals[1] = total;
    return;
  }
  if ((args.gives & gives_statistics) != 0) {
    head.statistics().at(row, 0) = shift_for(peak);
    head.statistics().at(row, 1) = reciprocal_of(total);
  }
  if ((args.gives & gives_logsumexp) != 0) head.logsumexp().at(row, 0) = total == 0 ? 0 : peak + log(total);
}
#endif
