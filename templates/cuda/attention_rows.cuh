// What attention's plain and tensor-core kernels share.
#include "attention.h"

constexpr u32 all_lanes = 0xffffffff;

// Over aligned groups of `count` lanes. The greatest ignores NaN, which reaches the result through the sums.
template <int count>
KILN_INLINE Sum greatest_of_lanes(Sum x) {
  KILN_UNROLL
  for (int step = 1; step < count; step *= 2) x = fmax(x, __shfl_xor_sync(all_lanes, x, step));
  return x;
}
template <int count>
KILN_INLINE Sum sum_of_lanes(Sum x) {
  KILN_UNROLL
  for (int step = 1; step < count; step *= 2) x += __shfl_xor_sync(all_lanes, x, step);
  return x;
}

// A hidden score is hidden even if it is NaN.
KILN_INLINE Sum biased(const Arguments& args, Sum product, Sum bias) {
  return bias == hidden() ? bias : fma(product, score_scale(args), bias);
}

// Whether the score exists, and a causal mask leaves it.
KILN_INLINE bool is_in_sight(const Arguments& args, int row, int key) {
  return row < args.rows && key < end_of_sight(args, row);
}

#ifdef KILN_ATTENTION_BACKWARD
// What the first backward launch leaves for the second. The mean is that of the weights' gradients.
struct alignas(16) RowTerms {
  Sum shift;
  Sum reciprocal;
  Sum mean;
  Sum unused;
};

KILN_INLINE RowTerms* terms_of(const Head& head) {
  return reinterpret_cast<RowTerms*>(scratch_of(head.args)) + head.index * head.args.rows;
}

// By a group of `count` lanes together. Rows past the end get zeros.
template <int count>
KILN_INLINE RowTerms find_terms(const Head& head, int row, bool stores) {
  const bool exists = row < head.args.rows;
  const int lane = threadIdx.x % count;
  Sum mean = 0;
  for (i64 j = lane; exists && j < head.args.value_width; j += count)
    mean += widen(head.output().at(row, j)) * widen(head.output_gradient().at(row, j));
  mean = sum_of_lanes<count>(mean);
  if (!exists) return {};
  const RowTerms terms{head.statistics().at(row, 0), head.statistics().at(row, 1), mean, 0};
  if (stores && lane == 0) terms_of(head)[row] = terms;
  return terms;
}

// A score may round differently than it did in the forward pass. If it is NaN, so is its row's reciprocal.
KILN_INLINE Sum below_shift(Sum score, const RowTerms& terms) { return fmin(score - terms.shift, Sum(0)); }
#endif
