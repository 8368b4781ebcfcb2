// Attention. A task takes a block of rows through its tiles of keys, and keeps for each row the greatest
// score so far, and the sums of the weights and of the weighted values, relative to that score.
#include "cpu/attention_scores.h"

struct Buffers {
  RowBlock queries;
  Rows outputs, keys, values, scores;
  Sum peaks[cpu_attention_long_rows];
  Sum totals[cpu_attention_long_rows];

  Buffers(Slot& slot, const Arguments& args)
      : queries(slot, args.rows_per_block, args.key_width),
        outputs(take_rows(slot, args.rows_per_block, padded(args.value_width))),
        keys(take_rows(slot, tile_keys, padded(args.key_width))),
        values(take_rows(slot, tile_keys, padded(args.value_width))),
        scores{slot.take(tile_keys * tile_width), tile_width} {}
};

// Turns the scores of one vector of rows into weights, and returns what the earlier sums must shrink by.
KILN_APART Vector weigh(Sum* scores, int keys, Sum* peaks, Sum* totals) {
  const Vector before = load_vector(peaks);
  Vector peak = before;
  Vector other = before;
  for (int key = 0; key < (keys + 1) / 2; ++key) {
    peak = larger(load_vector(scores + key * tile_width), peak);
    other = larger(load_vector(scores + (keys - 1 - key) * tile_width), other);
  }
  peak = larger(peak, other);
  const Vector shift = peak == hidden() ? Vector{} : peak;
  Vector total = {};
#pragma GCC unroll 4
  for (int key = 0; key < keys; ++key) {
    const Vector weight = decay(load_vector(scores + key * tile_width) - shift);
    store_vector(scores + key * tile_width, weight);
    total += weight;
  }
  const Vector shrink = decay(before - shift);
  store_vector(peaks, peak);
  store_vector(totals, fused(load_vector(totals), shrink, total));
  return shrink;
}

// The weighted values of a few rows, which meanwhile ask for the same columns of `next`.
template <int count>
KILN_APART void add_values(Rows out, Rows weights, Rows values, int keys, bool adds, const Awaited next) {
  for (i64 j = 0; j < out.step; j += width_step) {
    RegisterTile<count, 2> tile;
    const int fetched = j < next.width && j * sizeof(Element) % 64 == 0 ? next.count : 0;
    for (int key = 0; key < keys; ++key) {
      for (i64 line = 0; key < fetched && line < width_step; line += 64 / sizeof(Element))
        __builtin_prefetch(next.first + key * next.step + j + line, 0, 2);
      tile.add([&](int i) KILN_LAMBDA { return weights[key][i]; },
               [&](int half) KILN_LAMBDA { return load_vector(values[key] + j + half * lanes); });
    }
    tile.each([&](int i, int half, Vector sum) KILN_LAMBDA {
      Sum* to = out[i] + j + half * lanes;
      store_vector(to, adds ? sum + load_vector(to) : sum);
    });
  }
}

// `first` is the patch's place in the block.
KILN_INLINE void add_patch(Buffers& buffers, const Head& head, const Patch& patch, int first, Rows values,
                           bool adds, const Awaited& next) {
  const Rows scores = buffers.scores;
  const Rows outputs = buffers.outputs.from(first);
  for (int i = 0; i < patch.rows; i += lanes) {
    const Vector shrink =
        weigh(scores.data + i, patch.keys, buffers.peaks + first + i, buffers.totals + first + i);
    for (int lane = 0; adds && lane < smaller(lanes, patch.rows - i); ++lane) {
      Sum* row = outputs[i + lane];
      for (i64 j = 0; j < outputs.step; j += lanes)
        store_vector(row + j, load_vector(row + j) * shrink[lane]);
    }
    if (head.args.drop_below == 0) continue;
    Sum factors[tile_keys][lanes];
    draw_factors(factors, head, patch, i);
    for (int key = 0; key < patch.keys; ++key)
      store_vector(scores[key] + i, load_vector(scores[key] + i) * load_vector(factors[key]));
  }
  if (!are_few(patch.rows))
    return multiply<true>(outputs, scores, values, patch.rows, outputs.step, patch.keys, adds);
  for (int i = 0; i < patch.rows; i += 4) {
    with_constant<4>(patch.rows - i, [&](auto count) KILN_LAMBDA {
      add_values<count.value>(outputs.from(i), scores.from(0, i), values, patch.keys, adds,
                              i == 0 ? next : Awaited{});
    });
  }
}

KILN_APART void store_row(const Head& head, int row, const Sum* sums, Sum peak, Sum total) {
  store_totals(head, row, 0, peak, total, false);
  write_row(head.output().row(row), head.args.output.column, sums, head.args.value_width,
            reciprocal_of(total));
}

static void attend(Buffers& buffers, const Head& head, int first_row, int split) {
  const Arguments& args = head.args;
  const int rows = int(smaller<i64>(args.rows_per_block, args.rows - first_row));
  buffers.queries.read(head.query(), first_row, rows, args.key_width, score_scale(args));
  for (int i = 0; i < rows; i += lanes) {
    store_vector(buffers.peaks + i, broadcast(hidden()));
    store_vector(buffers.totals + i, Vector{});
  }
  bool has_begun[cpu_attention_long_rows / tile_width] = {};
  const int end = end_of_sight(args, first_row + rows - 1);
  for (int key = split * tile_keys; key < end; key += int(args.splits) * tile_keys) {
    KeyTile keys{head.key(), args.key_width, buffers.keys, key, rows};
    KeyTile values{head.value(), args.value_width, buffers.values, key, rows};
    for (int first = 0; first < rows; first += tile_width) {
      const Patch patch = survey(head, first_row + first, smaller(tile_width, rows - first), key);
      if (patch.keys == 0) continue;
      keys.fetch_ahead(first);
      find_scores(buffers.scores, head, buffers.queries, keys.up_to(patch.keys), patch, first,
                  values.awaited(0, patch.keys));
      values.fetch_ahead(first);
      // A tile that the mask cuts short is most likely the last of a cache that is partly filled.
      const Awaited next = keys.awaited(args.splits * tile_keys, patch.keys == tile_keys ? tile_keys : 0);
      add_patch(buffers, head, patch, first, values.up_to(patch.keys), has_begun[first / tile_width], next);
      has_begun[first / tile_width] = true;
    }
  }
  for (int i = 0; i < rows; ++i) {
    if (!has_begun[i / tile_width]) buffers.outputs.from(i).clear(1);
    if (args.splits == 1) {
      store_row(head, first_row + i, buffers.outputs[i], buffers.peaks[i], buffers.totals[i]);
    } else {
      __builtin_memcpy(head.partial(first_row + i, split), buffers.outputs[i],
                       args.value_width * sizeof(Sum));
      store_totals(head, first_row + i, split, buffers.peaks[i], buffers.totals[i], true);
    }
  }
}

// Sums into the first split's place.
static void join_splits(const Head& head, int row) {
  const i64 width = head.args.value_width;
  const int splits = int(head.args.splits);
  Sum peak = hidden();
  for (int split = 0; split < splits; ++split) {
    if (head.partial(row, split)[width] > peak) peak = head.partial(row, split)[width];
  }
  Sum* sums = head.partial(row, 0);
  Sum total = 0;
  for (int split = 0; split < splits; ++split) {
    const Sum* part = head.partial(row, split);
    if (split > 0 && part[width + 1] == 0) continue;
    const Sum shrink = decay(broadcast(part[width] - shift_for(peak)))[0];
    total += part[width + 1] * shrink;
    KILN_INDEPENDENT
    for (i64 j = 0; j < width; ++j) sums[j] = (split == 0 ? 0 : sums[j]) + part[j] * shrink;
  }
  store_row(head, row, sums, peak, total);
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.pass == AttentionPass::free_slots) return Slot::free_all(args);
  if (args.pass == AttentionPass::join_splits) {
    for (i64 task = begin; task < end; ++task) join_splits(Head(args, task / args.rows), task % args.rows);
    return;
  }
  Slot slot(args);
  Buffers buffers(slot, args);
  const i64 blocks = tiles_in(args.rows, args.rows_per_block);
  for (i64 task = begin; task < end; ++task) {
    // Under a causal mask the last rows have most work, and the launch should end on short tasks.
    const i64 block = blocks - 1 - task / args.splits % blocks;
    attend(buffers, Head(args, task / args.splits / blocks), block * args.rows_per_block, task % args.splits);
  }
}
