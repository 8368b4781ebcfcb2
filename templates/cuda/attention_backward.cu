// Attention's gradients without tensor cores, from scores that are computed again. In the first launch a
// block owns rows and sums over keys, and in the second it owns keys and sums over rows, so nothing is
// atomic.
#define KILN_ATTENTION_BACKWARD
#include "cuda/attention_plain.cuh"

template <bool owns_keys>
KILN_INLINE void multiply(ThreadSums& products, Slices& slices, const Meeting<owns_keys>& meeting,
                          Matrix<Element, true> rows, Matrix<Element, false> keys, i64 width) {
  for_each_sum([&](int i, int j) { products[i][j] = 0; });
  if constexpr (owns_keys) {
    meet(products, slices, part_of(keys, meeting.first_own, width),
         part_of(rows, meeting.first_other, width));
  } else {
    meet(products, slices, part_of(rows, meeting.first_own, width),
         part_of(keys, meeting.first_other, width));
  }
}

// Turns biases into weights, after dropout, and gives the scores' gradients as `slopes`. `terms` are those of
// this thread's rows.
template <bool owns_keys>
KILN_INLINE void differentiate(ThreadSums& weights, ThreadSums& slopes, Slices& slices, const Head& head,
                               const Meeting<owns_keys>& meeting, const RowTerms (&terms)[per_thread]) {
  const Arguments& args = head.args;
  multiply(slopes, slices, meeting, head.query(), head.key(), args.key_width);
  for_each_sum([&](int i, int j) {
    const RowTerms& row = terms[owns_keys ? j : i];
    weights[i][j] = exp(below_shift(biased(args, slopes[i][j], weights[i][j]), row)) * row.reciprocal;
  });
  multiply(slopes, slices, meeting, head.output_gradient(), head.value(), args.value_width);
  const u32 kept = args.drop_below == 0 ? ~0u : meeting.draw_kept(head);
  for_each_sum([&](int i, int j) {
    const Sum factor = factor_of(args, kept, i, j);
    slopes[i][j] = weights[i][j] * (slopes[i][j] * factor - terms[owns_keys ? j : i].mean);
    weights[i][j] *= factor;
  });
}

template <class P>
KILN_INLINE void store_span(const P& to, const SpanSums& sums, i64 first_column, Sum factor) {
  for_each_in_span(sums, first_column, to.width, [&](int i, i64 column, Sum sum) {
    if (to.first + own_row(i) < to.end)
      to.matrix.at(to.first + own_row(i), column) = narrow<Element>(sum * factor);
  });
}

KILN_INLINE void sum_over_keys(Slices& slices, const Head& head, int first_row, i64 first_column) {
  const Arguments& args = head.args;
  RowTerms terms[per_thread];
  // Each thread adds in the order that `meet` does, so a key that has all of a row's weight gets a slope of
  // 0.
  KILN_UNROLL
  for (int i = 0; i < per_thread; ++i)
    terms[i] = find_terms<1>(head, first_row + own_row(i), first_column == 0 && thread_column() == 0);
  const bool gives_slopes = (args.gives & gives_mask_gradient) != 0 && first_column == 0;
  if (!gives_slopes && (args.gives & gives_query_gradient) == 0) return;

  SpanSums sums = {};
  const int last_row = int(smaller<i64>(first_row + tile_size, args.rows)) - 1;
  const int end = gives_slopes ? int(args.keys) : end_of_sight(args, last_row);
  for (int key = 0; key < end; key += tile_size) {
    const Meeting<false> meeting{first_row, key};
    ThreadSums weights;
    ThreadSums slopes = {};
    if (meeting.read_biases(weights, head)) {
      differentiate(weights, slopes, slices, head, meeting, terms);
      add_weighted(sums, slices, slopes, part_of(head.key(), key, args.key_width), first_column);
    }
    if (!gives_slopes) continue;
    for_each_sum([&](int i, int j) {
      if (meeting.row(i, j) < args.rows && meeting.key(i, j) < args.keys)
        head.mask_gradient().at(meeting.row(i, j), meeting.key(i, j)) = slopes[i][j];
    });
  }
  if ((args.gives & gives_query_gradient) != 0)
    store_span(part_of(head.query_gradient(), first_row, args.key_width), sums, first_column,
               score_scale(args));
}

KILN_INLINE void sum_over_rows(Slices& slices, const Head& head, int first_key, i64 first_column) {
  const Arguments& args = head.args;
  SpanSums key_sums = {};
  SpanSums value_sums = {};
  for (int row = first_to_see(args, first_key); row < args.rows; row += tile_size) {
    const Meeting<true> meeting{first_key, row};
    ThreadSums weights;
    if (!meeting.read_biases(weights, head)) continue;
    RowTerms terms[per_thread];
    KILN_UNROLL
    for (int j = 0; j < per_thread; ++j)
      terms[j] = row + own_column(j) < args.rows ? terms_of(head)[row + own_column(j)] : RowTerms{};
    ThreadSums slopes;
    differentiate(weights, slopes, slices, head, meeting, terms);
    add_weighted(value_sums, slices, weights, part_of(head.output_gradient(), row, args.value_width),
                 first_column);
    add_weighted(key_sums, slices, slopes, part_of(head.query(), row, args.key_width), first_column);
  }
  if ((args.gives & gives_key_gradient) != 0)
    store_span(part_of(head.key_gradient(), first_key, args.key_width), key_sums, first_column,
               score_scale(args));
  if ((args.gives & gives_value_gradient) != 0)
    store_span(part_of(head.value_gradient(), first_key, args.value_width), value_sums, first_column, 1);
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  __shared__ Slices slices;
  const bool owns_keys = args.pass == AttentionPass::key_gradients;
  const i64 tiles = tiles_in(owns_keys ? args.keys : args.rows, tile_size);
  const i64 spans =
      spans_in(owns_keys && args.value_width > args.key_width ? args.value_width : args.key_width);
  for (i64 task = blockIdx.x; task < args.batch * args.key_heads * tiles * spans; task += gridDim.x) {
    const Head head(args, task / spans / tiles);
    const i64 tile = task / spans % tiles;
    const i64 first_column = task % spans * cuda_span_columns;
    if (owns_keys) {
      sum_over_rows(slices, head, int(tile * tile_size), first_column);
    } else {
      sum_over_keys(slices, head, int((tiles - 1 - tile) * tile_size), first_column);
    }
  }
}
