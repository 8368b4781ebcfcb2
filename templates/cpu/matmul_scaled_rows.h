// A task of a product of a few rows and a b whose rows are dense. Those are read in long runs, a few at once,
// and the sums stay in the first cache. The terms are added in the order in which tiles add them.
#include "cpu/matmul_result.h"
#include "cpu/tile.h"

constexpr int scaled_sums = 32768 / sizeof(Sum);

// Adds `count` rows of b, of at least a vector each. A last part of a vector is summed whole, with the
// columns before it, in a place of its own.
template <int count, bool is_one_row = false>
__attribute__((noinline)) static void add_scaled_rows(Sums sums, LeftRows a, int rows, const Weight* b,
                                                      i64 step, int columns) {
  Vector factors[count];
  KILN_UNROLL
  for (int p = 0; p < count; ++p) factors[p] = broadcast(a.first[p]);
  for (int j = 0; j < columns; j += lanes) {
    const Weight* from = b + smaller(j, columns - lanes);
    Vector right[count];
    KILN_UNROLL
    for (int p = 0; p < count; ++p) right[p] = load_vector(from + p * step);
    for (int i = 0; i < (is_one_row ? 1 : rows); ++i) {
      Vector sum = vector_at(sums.at(i, j));
      KILN_UNROLL
      for (int p = 0; p < count; ++p)
        sum = fused(is_one_row ? factors[p] : broadcast(a.first[i * a.step + p]), right[p], sum);
      put(sums.at(i, j), sum);
    }
  }
}

__attribute__((noinline)) static void multiply_scaled_rows(const Arguments& args, const Tile& tile) {
  constexpr int together = 8;
  alignas(64) Sum spare[max_scaled_rows][block_depth];
  alignas(64) Sum memory[2][scaled_sums];
  const auto add_together = tile.rows == 1 ? add_scaled_rows<together, true> : add_scaled_rows<together>;
  const int most = scaled_sums / tile.rows / panel_columns * panel_columns;
  for (int column = 0; column < tile.columns; column += most) {
    const int columns = smaller(most, tile.columns - column);
    // Less than a vector borrows columns from before it.
    const int borrowed = columns < lanes ? lanes - columns : 0;
    const int width = columns + borrowed;
    const i64 step = rounded_up(width, lanes);
    const Sums totals{memory[0], step};
    for (i64 start = 0; start < args.k; start += args.depth_step) {
      const int depth = int(smaller(args.depth_step, args.k - start));
      const LeftRows a =
          left_rows(args, tile.a + start * args.a.column, tile.rows, depth, {spare[0], block_depth});
      const Sums sums{memory[start != 0], step};
      __builtin_memset(sums.first, 0, tile.rows * step * sizeof(Sum));
      const Weight* b = tile.b + start * args.b.row + column - borrowed;
      for (int p = 0, count; p < depth; p += count) {
        count = p + together <= depth ? together : 1;
        (count == 1 ? add_scaled_rows<1> : add_together)(sums, {a.first + p, a.step}, tile.rows,
                                                         b + p * args.b.row, args.b.row, width);
      }
      if (start != 0) gather_sums(totals, sums, tile.rows, step, true);
    }
    for (int i = 0; i < tile.rows; ++i)
      put(totals.at(i, width - lanes), vector_at(totals.at(i, step - lanes)));
    write_result(args, tile, {0, tile.rows, column, columns}, {totals.at(0, borrowed), step});
  }
}
