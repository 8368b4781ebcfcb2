// Attention's gradients on tensor cores, in the same two launches as the plain kernel's. The next tile of the
// other side arrives while this one is used.
#if __CUDA_ARCH__ >= 800
#define KILN_ATTENTION_BACKWARD
#include "cuda/attention_masks.cuh"

// The factors of the scores, which are queries or keys, and those of the weights' gradients, which are the
// output's gradients or values.
template <int count>
struct Side {
  Line scoring[count];
  Line weighing[count];

  template <bool has_keys>
  KILN_INLINE void start(const Head& head, int first) {
    if constexpr (has_keys) {
      start_lines<count>(scoring, head.key(), first, head.args.key_width);
      start_lines<count>(weighing, head.value(), first, head.args.value_width);
    } else {
      start_lines<count>(scoring, head.query(), first, head.args.key_width);
      start_lines<count>(weighing, head.output_gradient(), first, head.args.value_width);
    }
  }
};

struct Shared {
  Side<own_size> own;
  Side<other_size> others[2];
  RowTerms terms[2][other_size];

  template <bool owns_keys>
  KILN_INLINE void start_other(const Head& head, int first, int stage) {
    others[stage].start<!owns_keys>(head, first);
    const int row = first + threadIdx.x;
    if (owns_keys && threadIdx.x < other_size)
      start_copy(&terms[stage][threadIdx.x], terms_of(head) + row, row < head.args.rows);
  }
};
static_assert(sizeof(Shared) == cuda_shared_bytes);

template <bool owns_keys>
KILN_INLINE void sum_gradients(Shared& shared, const Head& head, int first_own) {
  const Arguments& args = head.args;
  RowTerms own_terms[stacks][2];
  KILN_UNROLL
  for (int n = 0; !owns_keys && n < 2 * stacks; ++n)
    own_terms[n / 2][n % 2] = find_terms<4>(head, first_own + own_place(n / 2, n % 2 * 2), true);
  if (!owns_keys && (args.gives & gives_query_gradient) == 0) return;

  const int end =
      owns_keys ? int(args.rows) : end_of_sight(args, smaller(first_own + own_size, int(args.rows)) - 1);
  shared.own.start<owns_keys>(head, first_own);
  auto meeting = Meeting<owns_keys>::find(head, first_own, owns_keys ? first_to_see(args, first_own) : 0,
                                          other_size, end);
  if (meeting.first_other < end) shared.start_other<owns_keys>(head, meeting.first_other, 0);
  finish_copies();
  Sums<head_width> scoring_sums = {};
  Sums<head_width> value_sums = {};
  for (int stage = 0; meeting.first_other < end; stage ^= 1) {
    const auto next =
        Meeting<owns_keys>::find(head, first_own, meeting.first_other + other_size, other_size, end);
    if (next.first_other < end) shared.start_other<owns_keys>(head, next.first_other, stage ^ 1);
    if (meeting.needs_warp(args)) {
      const Side<other_size>& other = shared.others[stage];
      const auto terms = [&](int i, int j, int k) {
        return owns_keys ? shared.terms[stage][other_place(j, k)] : own_terms[i][k / 2];
      };
      const u64 kept = args.drop_below != 0 ? meeting.aside().draw_kept(head) : 0;
      Sums<other_size> weights;
      meet(weights, OwnLines<false>(shared.own.scoring), other.scoring);
      // Rounded as the forward pass rounded the greatest.
      for_each_sum<other_size>(
          [&](int i, int j, int k) { weights[i][j][k] = __fmul_rn(weights[i][j][k], score_scale(args)); });
      meeting.apply_masks(weights, head);
      // The scores' gradients.
      Sums<other_size> slopes;
      meet(slopes, OwnLines<false>(shared.own.weighing), other.weighing);
      if (args.drop_below != 0) meeting.drop(slopes, kept);
      for_each_sum<other_size>([&](int i, int j, int k) {
        const RowTerms row = terms(i, j, k);
        weights[i][j][k] = quick_exp2(below_shift(weights[i][j][k], row) * log2_e) * row.reciprocal;
        slopes[i][j][k] = weights[i][j][k] * fma(slopes[i][j][k], kept_scale(args), -row.mean);
      });
      if (owns_keys && args.drop_below != 0) meeting.drop(weights, kept);
      if (owns_keys) add_weighted(value_sums, weights, other.weighing);
      add_weighted(scoring_sums, slopes, other.scoring);
    }
    finish_copies();
    meeting = next;
  }

  for_each_sum<head_width>([&](int i, int j, int k) { scoring_sums[i][j][k] *= score_scale(args); });
  if (!owns_keys)
    return store_lines(head.query_gradient(), first_own, args.key_width, shared.own.scoring, scoring_sums);
  for_each_sum<head_width>([&](int i, int j, int k) { value_sums[i][j][k] *= kept_scale(args); });
  if ((args.gives & gives_key_gradient) != 0)
    store_lines(head.key_gradient(), first_own, args.key_width, shared.own.scoring, scoring_sums);
  if ((args.gives & gives_value_gradient) != 0)
    store_lines(head.value_gradient(), first_own, args.value_width, shared.own.weighing, value_sums);
}

extern "C" __global__ void __launch_bounds__(tile_threads, 2)
    KILN_KERNEL(const __grid_constant__ Arguments args) {
  Shared& shared = *reinterpret_cast<Shared*>(shared_packs);
  const bool owns_keys = args.pass == AttentionPass::key_gradients;
  const u32 tiles = tiles_in(owns_keys ? args.keys : args.rows, own_size);
  const Head head(args, blockIdx.x / tiles);
  if (owns_keys) return sum_gradients<true>(shared, head, blockIdx.x % tiles * own_size);
  sum_gradients<false>(shared, head, (tiles - 1 - blockIdx.x % tiles) * own_size);
}
#else
// A bundle holds this for every GPU, and older ones never launch it.
extern "C" __global__ void KILN_KERNEL() {}
#endif
