// A matrix product. A task is a tile of the result. Panels of b, and blocks of a unless its rows are dense,
// are copied into small buffers, from which a few rows by two vectors of sums are formed in registers.
#include "matmul.h"
#include "cpu/vectors.h"

// A panel of b stays in the first cache, and a block of a in the second.
constexpr int block_depth = 768 / sizeof(Sum);

// A tile's sums, whose rows are `step` apart.
struct Totals {
  Sum* first;
  i64 step;

  KILN_INLINE Sum* at(int row, int column = 0) const { return first + row * step + column; }
};

// Copies a block into rows that are `to_step` apart.
__attribute__((noinline)) static void pack(Sum* __restrict to, i64 to_step, const Element* from, Steps steps,
                                           int rows, int columns) {
  int done = 0;
  if (steps.column == 1) {
    done = columns / lanes * lanes;
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < done; j += lanes) {
        Sum* target = to + i * to_step + j;
        const Element* source = from + i * steps.row + j;
        if constexpr (is_native) {
          put(target, vector_at(source));
        } else {
          for (int lane = 0; lane < lanes; ++lane) target[lane] = Sum(load(source, lane));
        }
      }
    }
  } else if (is_native && steps.row == 1) {
    done = columns / 4 * 4;
    for (int j = 0; j < done; j += 4) {
      int i = 0;
      for (; i + 4 <= rows; i += 4)
        transpose_quads(to + i * to_step + j, to_step, from + i + j * steps.column, steps.column);
      for (; i < rows; ++i) {
        for (int c = j; c < j + 4; ++c) to[i * to_step + c] = Sum(load(from, i + c * steps.column));
      }
    }
  }
  for (int j = done; j < columns; ++j) {
    for (int i = 0; i < rows; ++i) to[i * to_step + j] = Sum(load(from, i * steps.row + j * steps.column));
  }
}

// Each block is summed from zero and then added to the total, which keeps long sums accurate. Of the `height`
// rows, those from `count` on repeat the last and are dropped.
template <int height>
KILN_FUSED static void multiply_panel(const Sum* a, i64 a_step, int count, const Sum* b, i64 b_step,
                                      int depth, Totals totals, bool is_first) {
  const Sum* rows[height];
  KILN_UNROLL
  for (int i = 0; i < height; ++i) rows[i] = a + smaller(i, count - 1) * a_step;
  Vector left[height] = {};
  Vector right[height] = {};
#pragma GCC unroll 4
  for (i64 p = 0; p < depth; ++p, b += b_step) {
    const Vector b_left = vector_at(b);
    const Vector b_right = vector_at(b + lanes);
    KILN_UNROLL
    for (int i = 0; i < height; ++i) {
      left[i] += rows[i][p] * b_left;
      right[i] += rows[i][p] * b_right;
    }
  }
  KILN_UNROLL
  for (int i = 0; i < height; ++i) {
    if (i == height - 1 && i == count) break;
    Sum* total = totals.at(i);
    put(total, is_first ? left[i] : left[i] + vector_at(total));
    put(total + lanes, is_first ? right[i] : right[i] + vector_at(total + lanes));
  }
}

// A linear layer's weight comes from memory in short runs far apart, which the processor does not foresee. So
// each strip of rows asks for its share of the runs of the panel that follows.
static void fetch_next_panel(const Arguments& args, const Tile& tile, i64 start, int column, int row) {
  column += panel_width;
  if (column >= tile.columns) column = 0, start += block_depth;
  const int depth = int(smaller<i64>(block_depth, args.k - start));
  const int last =
      smaller(panel_width * smaller(row + panel_height, tile.rows) / tile.rows, tile.columns - column);
  for (int run = panel_width * row / tile.rows; run < last; ++run) {
    const Element* first = tile.b + start + (column + run) * args.b.column;
    for (int p = 0; p < depth; p += 64 / sizeof(Element)) __builtin_prefetch(first + p, 0, 2);
  }
}

static void sum_by_panels(const Arguments& args, const Tile& tile, Totals totals) {
  alignas(64) Sum a[cpu_copied_rows][block_depth];
  alignas(64) Sum b[block_depth][panel_width];
  const bool has_dense_rows = is_native && args.a.column == 1;
  const i64 a_step = has_dense_rows ? args.a.row : block_depth;
  // With few rows a panel is used too little to repay its copy.
  const bool reads_in_place = is_native && args.b.column == 1 && tile.rows <= 2 * panel_height;
  // Rows of b that are far apart fall in the same cache sets, so few are read at a time, each across the
  // tile.
  const i64 most = reads_in_place && args.b.row * sizeof(Sum) >= 2048 ? 16 : block_depth;
  for (i64 start = 0; start == 0 || start < args.k; start += most) {
    const int depth = int(smaller(most, args.k - start));
    const Element* block = tile.a + start * args.a.column;
    if (!has_dense_rows) pack(a[0], block_depth, block, args.a, tile.rows, depth);
    const Sum* rows = has_dense_rows ? reinterpret_cast<const Sum*>(block) : a[0];

    for (int column = 0; column < tile.columns; column += panel_width) {
      const int width = smaller(panel_width, tile.columns - column);
      const Element* source = tile.b + start * args.b.row + column * args.b.column;
      const bool is_packed = !reads_in_place || width < panel_width;
      // Padding is zero, since stale bits could be slow subnormal numbers.
      if (width < panel_width) __builtin_memset(b, 0, depth * sizeof b[0]);
      if (is_packed) pack(b[0], panel_width, source, args.b, depth, width);
      const Sum* panel = is_packed ? b[0] : reinterpret_cast<const Sum*>(source);
      const i64 step = is_packed ? panel_width : args.b.row;

      for (int row = 0; row < tile.rows; row += panel_height) {
        if (args.b.row == 1) fetch_next_panel(args, tile, start, column, row);
        const int count = smaller(panel_height, tile.rows - row);
        const auto multiply =
            count > 4 ? multiply_panel<6> : (count > 2 ? multiply_panel<4> : multiply_panel<2>);
        multiply(rows + row * a_step, a_step, count, panel, step, depth,
                 {totals.at(row, column), totals.step}, start == 0);
      }
    }
  }
}

// One dense run of a times up to four of b.
KILN_FUSED static void multiply_runs(const Sum* a, const Sum* b, i64 b_step, int count, i64 length,
                                     Sum* totals) {
  const Sum* runs[4];
  for (int j = 0; j < 4; ++j) runs[j] = b + smaller(j, count - 1) * b_step;
  Vector sums[4] = {};
  i64 p = 0;
  while (p + lanes <= length) {
    Vector block[4] = {};
    for (const i64 end = smaller<i64>(length, p + 256 * lanes); p + lanes <= end; p += lanes) {
      KILN_UNROLL
      for (int j = 0; j < 4; ++j) block[j] += vector_at(a + p) * vector_at(runs[j] + p);
    }
    KILN_UNROLL
    for (int j = 0; j < 4; ++j) sums[j] += block[j];
  }
  for (int j = 0; j < count; ++j) {
    Sum total = 0;
    KILN_UNROLL
    for (int lane = 0; lane < lanes; ++lane) total += sums[j][lane];
    for (i64 rest = p; rest < length; ++rest) total += a[rest] * runs[j][rest];
    totals[j] = total;
  }
}

// For a thin product whose operands are both dense along k, where transposing b would be most of the work.
static void sum_by_runs(const Arguments& args, const Tile& tile, Totals totals) {
  for (int column = 0; column < tile.columns; column += 4) {
    for (int row = 0; row < tile.rows; ++row) {
      multiply_runs(reinterpret_cast<const Sum*>(tile.a + row * args.a.row),
                    reinterpret_cast<const Sum*>(tile.b + column * args.b.column), args.b.column,
                    smaller(4, tile.columns - column), args.k, totals.at(row, column));
    }
  }
}

static void write_tile(const Arguments& args, const Tile& tile, Totals totals) {
  const Sum alpha = Sum(args.context.n0);
  const Sum beta = Sum(args.context.n1);
  const int columns = tile.columns;
  alignas(64) Sum addend[cpu_tile_columns];
  for (int row = 0; row < tile.rows; ++row) {
    Element* __restrict out = tile.out + row * args.n;
    const Sum* total = totals.at(row);
    if (beta == 0) {
      for (int j = 0; j < columns; ++j) store(out, j, alpha * total[j]);
      continue;
    }
    if (row == 0 || args.addend.row != 0)
      pack(addend, 0, tile.addend + row * args.addend.row, args.addend, 1, columns);
    for (int j = 0; j < columns; ++j) store(out, j, alpha * total[j] + beta * addend[j]);
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  alignas(64) Sum sums[cpu_tile_size];
  const Totals totals{sums, args.tile_columns};
  const bool has_runs = is_native && args.a.column == 1 && args.b.row == 1;
  for (i64 task = begin; task < end; ++task) {
    const Tile tile = locate_tile(args, task, args.tile_rows, args.tile_columns);
    if (has_runs && smaller(args.m, args.n) <= 4) {
      sum_by_runs(args, tile, totals);
    } else {
      sum_by_panels(args, tile, totals);
    }
    write_tile(args, tile, totals);
  }
}
