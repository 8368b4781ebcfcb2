// Attention's gradients, from scores that are computed again. A task takes blocks of rows through tiles of
// keys, and sums the gradients of its rows, of its keys, or of both. Every sum has the same order in each
// case.
#define KILN_ATTENTION_BACKWARD
#include "cpu/attention_scores.h"

struct Task {
  int first_row, end_row;
  int first_key, end_key;
  bool sums_rows, sums_keys;
};

struct Buffers {
  RowBlock queries, incoming;
  Rows query_sums, keys, values;
  // With a line for each key of the tile. Slopes are the scores' gradients.
  Rows weights, slopes;
  Rows key_sums, value_sums;
  // A row's mean is that of its weights' gradients, which is its output times the output's gradient.
  Sum shifts[block_rows] = {}, reciprocals[block_rows] = {}, means[block_rows] = {};

  Buffers(Slot& slot, const Arguments& args)
      : queries(slot, block_rows, args.key_width),
        incoming(slot, block_rows, args.value_width),
        query_sums(take_rows(slot, block_rows, padded(args.key_width))),
        keys(take_rows(slot, tile_keys, padded(args.key_width))),
        values(take_rows(slot, tile_keys, padded(args.value_width))),
        weights(take_rows(slot, tile_keys, cpu_attention_pitch)),
        slopes(take_rows(slot, tile_keys, cpu_attention_pitch)),
        key_sums(take_rows(slot, args.keys_per_task, padded(args.key_width))),
        value_sums(take_rows(slot, args.keys_per_task, padded(args.value_width))) {}
};

KILN_INLINE void read_block(Buffers& buffers, const Head& head, int first_row, int rows) {
  const Arguments& args = head.args;
  buffers.queries.read(head.query(), first_row, rows, args.key_width, score_scale(args));
  buffers.incoming.read(head.output_gradient(), first_row, rows, args.value_width, 1);
  // No tile is in use yet.
  const Rows output = buffers.values;
  for (int i = 0; i < rows; ++i) {
    read_rows(output, head.output(), first_row + i, 1, args.value_width, 1);
    Vector sum = {};
    for (i64 j = 0; j < output.step; j += lanes)
      sum = fused(load_vector(output.data + j), load_vector(buffers.incoming.rows[i] + j), sum);
    buffers.means[i] = sum_of_lanes(sum);
    buffers.shifts[i] = head.statistics().at(first_row + i, 0);
    buffers.reciprocals[i] = head.statistics().at(first_row + i, 1);
  }
}

// Turns one vector of rows' scores into weights, and the weights' gradients into slopes.
template <bool drops>
KILN_APART void differentiate(Buffers& buffers, int first, int keys, const Sum (*factors)[lanes]) {
  const Vector shift = load_vector(buffers.shifts + first);
  const Vector reciprocal = load_vector(buffers.reciprocals + first);
  const Vector mean = load_vector(buffers.means + first);
  Sum* weights = buffers.weights.data + first;
  Sum* slopes = buffers.slopes.data + first;
#pragma GCC unroll 2
  for (int key = 0; key < keys; ++key, weights += cpu_attention_pitch, slopes += cpu_attention_pitch) {
    // A score may round differently than it did in the forward pass.
    const Vector below = load_vector(weights) - shift;
    const Vector weight = decay(Vector{} < below ? Vector{} : below) * reciprocal;
    const Vector factor = drops ? load_vector(factors[key]) : broadcast(1);
    store_vector(weights, weight * factor);
    store_vector(slopes, weight * (load_vector(slopes) * factor - mean));
  }
}

KILN_INLINE void find_slopes(Buffers& buffers, const Head& head, const Patch& patch, int first, Rows keys,
                             Rows values) {
  find_scores(buffers.weights.from(0, first), head, buffers.queries, keys, patch, first);
  buffers.incoming.meet(buffers.slopes.from(0, first), values, head.args.value_width, patch, first);
  for (int i = 0; i < patch.rows; i += lanes) {
    if (head.args.drop_below == 0) {
      differentiate<false>(buffers, first + i, patch.keys, nullptr);
    } else {
      Sum factors[tile_keys][lanes];
      draw_factors(factors, head, patch, i);
      differentiate<true>(buffers, first + i, patch.keys, factors);
    }
  }
}

// `counts` are the keys that each panel of the block has. A few keys at a time take only the panels from the
// first to the last that has one of them.
KILN_INLINE void add_to_keys(Buffers& buffers, const Arguments& args, int place, int rows,
                             const int* counts) {
  constexpr int few_keys = 4 * tile_height;
  const int panels = int(tiles_in(rows, tile_width));
  int most = 0;
  for (int panel = 0; panel < panels; ++panel) most = counts[panel] > most ? counts[panel] : most;
  for (int key = 0, end = 0; key < most; key = end) {
    int low = 0;
    int high = panels - 1;
    while (counts[low] <= key) ++low;
    while (counts[high] <= key) --high;
    end = smaller(most, int(tiles_in(smaller(counts[low], counts[high]), few_keys)) * few_keys);
    for (int panel = low; panel <= high; ++panel) {
      for (int line = counts[panel] > key ? counts[panel] : key; line < end; ++line) {
        __builtin_memset(buffers.weights[line] + panel * tile_width, 0, tile_width * sizeof(Sum));
        __builtin_memset(buffers.slopes[line] + panel * tile_width, 0, tile_width * sizeof(Sum));
      }
    }
    const int first = low * tile_width;
    const int depth = smaller(rows, (high + 1) * tile_width) - first;
    multiply<false>(buffers.value_sums.from(place + key), buffers.weights.from(key, first),
                    buffers.incoming.rows.from(first), end - key, args.value_width, depth, true);
    multiply<false>(buffers.key_sums.from(place + key), buffers.slopes.from(key, first),
                    buffers.queries.rows.from(first), end - key, args.key_width, depth, true);
  }
}

KILN_INLINE void add_tile(Buffers& buffers, const Head& head, const Task& task, int first_row, int rows,
                          int key) {
  const Arguments& args = head.args;
  KeyTile keys{head.key(), args.key_width, buffers.keys, key, rows};
  KeyTile values{head.value(), args.value_width, buffers.values, key, rows};
  int counts[block_rows / tile_width];
  for (int first = 0; first < rows; first += tile_width) {
    const Patch patch = survey(head, first_row + first, smaller(tile_width, rows - first), key);
    counts[first / tile_width] = patch.keys;
    if (patch.keys == 0) continue;
    const Rows key_rows = keys.up_to(patch.keys);
    find_slopes(buffers, head, patch, first, key_rows, values.up_to(patch.keys));
    if (!task.sums_rows) continue;
    const Rows slopes = buffers.slopes.from(0, first);
    multiply<true>(buffers.query_sums.from(first), slopes, key_rows, patch.rows, args.key_width, patch.keys,
                   true);
    for (int i = 0; (args.gives & gives_mask_gradient) != 0 && i < patch.rows; ++i) {
      for (int j = 0; j < patch.keys; ++j)
        head.mask_gradient().at(patch.first_row + i, key + j) = slopes[j][i];
    }
  }
  if (task.sums_keys) add_to_keys(buffers, args, key - task.first_key, rows, counts);
}

template <bool is_grouped>
KILN_INLINE void write_rows(Matrix<Element, is_grouped> to, int first, int count, Rows from, i64 width,
                            Sum factor) {
  for (int i = 0; i < count; ++i) write_row(to.row(first + i), to.steps.column, from[i], width, factor);
}

static void run(Buffers& buffers, const Head& head, const Task& task) {
  const Arguments& args = head.args;
  const int keys = task.end_key - task.first_key;
  if (task.sums_keys) {
    buffers.key_sums.clear(keys);
    buffers.value_sums.clear(keys);
  }
  for (int row = task.first_row; row < task.end_row; row += block_rows) {
    const int rows = smaller(block_rows, task.end_row - row);
    const int end = (args.gives & gives_mask_gradient) != 0
                        ? task.end_key
                        : smaller(task.end_key, end_of_sight(args, row + rows - 1));
    if (end > task.first_key) read_block(buffers, head, row, rows);
    if (task.sums_rows) buffers.query_sums.clear(rows);
    for (int key = task.first_key; key < end; key += tile_keys) add_tile(buffers, head, task, row, rows, key);
    if (task.sums_rows && (args.gives & gives_query_gradient) != 0)
      write_rows(head.query_gradient(), row, rows, buffers.query_sums, args.key_width, score_scale(args));
  }
  if (task.sums_keys && (args.gives & gives_key_gradient) != 0)
    write_rows(head.key_gradient(), task.first_key, keys, buffers.key_sums, args.key_width, 1);
  if (task.sums_keys && (args.gives & gives_value_gradient) != 0)
    write_rows(head.value_gradient(), task.first_key, keys, buffers.value_sums, args.value_width, 1);
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.pass == AttentionPass::free_slots) return Slot::free_all(args);
  Slot slot(args);
  Buffers buffers(slot, args);
  const bool is_apart = args.pass == AttentionPass::gradients_apart;
  const i64 key_parts = is_apart ? tiles_in(args.keys, args.keys_per_task) : 0;
  const i64 parts = is_apart ? key_parts + tiles_in(args.rows, block_rows) : 1;
  for (i64 index = begin; index < end; ++index) {
    Task task{0,
              int(args.rows),
              0,
              int(args.keys),
              (args.gives & (gives_query_gradient | gives_mask_gradient)) != 0,
              (args.gives & (gives_key_gradient | gives_value_gradient)) != 0};
    const i64 part = index % parts;
    if (part < key_parts) {
      task.first_key = int(part * args.keys_per_task);
      task.end_key = int(smaller(args.keys, task.first_key + args.keys_per_task));
      task.sums_rows = false;
    } else if (is_apart) {
      task.first_row = int((parts - 1 - part) * block_rows);
      task.end_row = smaller(task.end_row, task.first_row + block_rows);
      task.sums_keys = false;
    }
    if (task.sums_rows || task.sums_keys) run(buffers, Head(args, index / parts), task);
  }
}
