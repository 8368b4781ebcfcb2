// Attention on tensor cores. A block takes a tile of rows through its tiles of keys, as the plain kernel
// does. Values arrive while the scores are computed, and the next keys while the values are weighted.
#if __CUDA_ARCH__ >= 800
#include "cuda/attention_masks.cuh"

// What a thread keeps for the two rows that it has in each stack.
struct Running {
  Sums<head_width> sums = {};
  f32 peaks[stacks][2];
  // Of this thread's keys only, until the end.
  f32 totals[stacks][2] = {};

  KILN_INLINE Running() {
    KILN_UNROLL
    for (int n = 0; n < 2 * stacks; ++n) peaks[n / 2][n % 2] = hidden();
  }

  // Turns scores into weights. Subtracting first keeps a mask of the lowest float finite.
  KILN_INLINE void weigh(Sums<other_size>& scores, f32 to_log2) {
    f32 shifts[stacks][2];
    f32 shrinks[stacks][2];
    KILN_UNROLL
    for (int n = 0; n < 2 * stacks; ++n) {
      const int i = n / 2;
      const int half = n % 2;
      f32 peak = peaks[i][half];
      KILN_UNROLL
      for (int j = 0; j < other_size / 8; ++j)
        peak = fmax(peak, fmax(scores[i][j][2 * half], scores[i][j][2 * half + 1]));
      peak = greatest_of_lanes<4>(peak);
      shifts[i][half] = shift_for(peak);
      shrinks[i][half] = quick_exp2((peaks[i][half] - shifts[i][half]) * to_log2);
      peaks[i][half] = peak;
      totals[i][half] *= shrinks[i][half];
    }
    for_each_sum<head_width>([&](int i, int j, int k) { sums[i][j][k] *= shrinks[i][k / 2]; });
    for_each_sum<other_size>([&](int i, int j, int k) {
      scores[i][j][k] = quick_exp2((scores[i][j][k] - shifts[i][k / 2]) * to_log2);
      totals[i][k / 2] += scores[i][j][k];
    });
  }

  // `unit` is what the scores must still be multiplied by.
  KILN_INLINE void store(const Head& head, int first_row, int split, f32 unit, Line* lines) {
    const Arguments& args = head.args;
    KILN_UNROLL
    for (int n = 0; n < 2 * stacks; ++n) {
      const int row = first_row + own_place(n / 2, n % 2 * 2);
      f32& total = totals[n / 2][n % 2];
      total = sum_of_lanes<4>(total);
      if (row < args.rows && lane_index() % 4 == 0)
        store_totals(head, row, split, peaks[n / 2][n % 2] * unit, total, args.splits > 1);
      total = kept_scale(args) * (args.splits > 1 ? 1 : reciprocal_of(total));
    }
    for_each_sum<head_width>([&](int i, int j, int k) { sums[i][j][k] *= totals[i][k / 2]; });
    if (args.splits == 1) return store_lines(head.output(), first_row, args.value_width, lines, sums);
    KILN_UNROLL
    for (int n = 0; n < 2 * stacks; ++n) {
      const int row = first_row + own_place(n / 2, n % 2 * 2);
      f32* partial = head.partial(row, split) + other_place(0, 0);
      const int room = row < args.rows ? int(args.value_width) - other_place(0, 0) : 0;
      KILN_UNROLL
      for (int column = 0; column < head_width; column += column % 2 == 0 ? 1 : 7) {
        if (column < room) partial[column] = sums[n / 2][column / 8][n % 2 * 2 + column % 2];
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(tile_threads, 2)
    KILN_KERNEL(const __grid_constant__ Arguments args) {
  Line* queries = reinterpret_cast<Line*>(shared_packs);
  Line* keys = queries + own_size;
  Line* values = keys + other_size;
  const u32 tiles = tiles_in(args.rows, own_size);
  const u32 splits = args.splits;
  const Head head(args, blockIdx.x / splits / tiles);
  const int split = blockIdx.x % splits;
  // Under a causal mask the last rows have most work, and the launch should end on short blocks.
  const int first_row = (tiles - 1 - blockIdx.x / splits % tiles) * own_size;
  const int end = end_of_sight(args, smaller(first_row + own_size, int(args.rows)) - 1);
  // Where it changes neither a sum nor the order of the scores, the scale joins the exponential's own factor.
  const bool scales_late =
      score_scale(args) > 0 && (args.mask_kind == MaskKind::none || args.mask_kind == MaskKind::boolean);
  const f32 unit = scales_late ? score_scale(args) : 1;

  start_lines<own_size>(queries, head.query(), first_row, args.key_width);
  auto meeting = Meeting<false>::find(head, first_row, split * other_size, splits * other_size, end);
  if (meeting.first_other < end)
    start_lines<other_size>(keys, head.key(), meeting.first_other, args.key_width);
  finish_copies();
  const OwnLines<(head_width <= 64)> own(queries);
  Running running;
  while (meeting.first_other < end) {
    start_lines<other_size>(values, head.value(), meeting.first_other, args.value_width);
    const auto next = Meeting<false>::find(head, first_row, meeting.first_other + splits * other_size,
                                           splits * other_size, end);
    const u64 kept = may_drop ? meeting.aside().draw_kept(head) : 0;
    // Also in a warp that has no use for them: scores that may be unset would take twice the registers.
    Sums<other_size> scores;
    meet(scores, own, keys);
    finish_copies();
    if (next.first_other < end) start_lines<other_size>(keys, head.key(), next.first_other, args.key_width);
    if (meeting.needs_warp(args)) {
      if (!scales_late)
        for_each_sum<other_size>(
            [&](int i, int j, int k) { scores[i][j][k] = __fmul_rn(scores[i][j][k], score_scale(args)); });
      meeting.apply_masks(scores, head);
      running.weigh(scores, unit * log2_e);
      if (may_drop) meeting.drop(scores, kept);
      add_weighted(running.sums, scores, values);
    }
    finish_copies();
    meeting = next;
  }
  running.store(head, first_row, split, unit, queries);
}
#else
// A bundle holds this for every GPU, and older ones never launch it.
extern "C" __global__ void KILN_KERNEL() {}
#endif
