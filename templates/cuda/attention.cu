// Attention without tensor cores. A block takes a tile of rows through its tiles of keys, and keeps for each
// row the greatest score so far, and the sums of the weights and of the weighted values, relative to that
// score.
#include "cuda/attention_plain.cuh"

KILN_INLINE void attend(Slices& slices, const Head& head, int first_row, int split, i64 first_column) {
  const Arguments& args = head.args;
  SpanSums sums = {};
  Sum peaks[per_thread] = {hidden(), hidden(), hidden(), hidden()};
  // Of this thread's keys only, until the end.
  Sum totals[per_thread] = {};
  const int end = end_of_sight(args, int(smaller<i64>(first_row + tile_size, args.rows)) - 1);
  for (int key = split * tile_size; key < end; key += int(args.splits) * tile_size) {
    const Meeting<false> meeting{first_row, key};
    ThreadSums weights;
    if (!meeting.read_biases(weights, head)) continue;
    ThreadSums products = {};
    meet(products, slices, part_of(head.query(), first_row, args.key_width),
         part_of(head.key(), key, args.key_width));
    const u32 kept = args.drop_below == 0 ? ~0u : meeting.draw_kept(head);
    KILN_UNROLL
    for (int i = 0; i < per_thread; ++i) {
      Sum peak = peaks[i];
      KILN_UNROLL
      for (int j = 0; j < per_thread; ++j) {
        weights[i][j] = biased(args, products[i][j], weights[i][j]);
        peak = fmax(peak, weights[i][j]);
      }
      peak = greatest_of_lanes<threads_across>(peak);
      const Sum shrink = exp(peaks[i] - shift_for(peak));
      peaks[i] = peak;
      totals[i] *= shrink;
      KILN_UNROLL
      for (int j = 0; j < per_thread; ++j) {
        const Sum weight = exp(weights[i][j] - shift_for(peak));
        totals[i] += weight;
        weights[i][j] = weight * factor_of(args, kept, i, j);
        KILN_UNROLL
        for (int tile = 0; tile < span_tiles; ++tile) sums[tile][i][j] *= shrink;
      }
    }
    add_weighted(sums, slices, weights, part_of(head.value(), key, args.value_width), first_column);
  }

  KILN_UNROLL
  for (int i = 0; i < per_thread; ++i) {
    const Sum total = sum_of_lanes<threads_across>(totals[i]);
    if (first_column == 0 && thread_column() == 0 && first_row + own_row(i) < args.rows)
      store_totals(head, first_row + own_row(i), split, peaks[i], total, args.splits > 1);
    totals[i] = reciprocal_of(total);
  }
  for_each_in_span(sums, first_column, args.value_width, [&](int i, i64 column, Sum sum) {
    const int row = first_row + own_row(i);
    if (row >= args.rows) return;
    if (args.splits > 1) {
      head.partial(row, split)[column] = sum;
    } else {
      head.output().at(row, column) = narrow<Element>(sum * totals[i]);
    }
  });
}

// By one warp.
KILN_INLINE void join_splits(const Head& head, int row) {
  const Arguments& args = head.args;
  const int lane = threadIdx.x % 32;
  const Sum* own = head.partial(row, lane) + args.value_width;
  const Sum own_peak = lane < args.splits ? own[0] : hidden();
  const Sum peak = greatest_of_lanes<most_key_splits>(own_peak);
  const Sum shrink = exp(own_peak - shift_for(peak));
  const Sum total = sum_of_lanes<most_key_splits>(lane < args.splits ? own[1] * shrink : 0);
  if (lane == 0) store_totals(head, row, 0, peak, total, false);
  for (i64 first = 0; first < args.value_width; first += 32) {
    const bool exists = first + lane < args.value_width;
    Sum sum = 0;
    for (int split = 0; split < args.splits; ++split)
      sum += __shfl_sync(all_lanes, shrink, split) * (exists ? head.partial(row, split)[first + lane] : 0);
    if (exists) head.output().at(row, first + lane) = narrow<Element>(sum * reciprocal_of(total));
  }
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  const i64 heads = args.batch * args.key_heads;
  if (args.pass == AttentionPass::join_splits) {
    constexpr i64 warps = block_threads / 32;
    for (i64 task = blockIdx.x * warps + threadIdx.x / 32; task < heads * args.rows;
         task += gridDim.x * warps)
      join_splits(Head(args, task / args.rows), int(task % args.rows));
    return;
  }
  __shared__ Slices slices;
  const i64 tiles = tiles_in(args.rows, tile_size);
  const i64 parts = spans_in(args.value_width) * args.splits;
  for (i64 task = blockIdx.x; task < heads * tiles * parts; task += gridDim.x) {
    // Under a causal mask the last rows have most work, and the launch should end on short blocks.
    const i64 tile = tiles - 1 - task / parts % tiles;
    const int part = int(task % parts);
    attend(slices, Head(args, task / parts / tiles), int(tile * tile_size), part % int(args.splits),
           part / int(args.splits) * cuda_span_columns);
  }
}
