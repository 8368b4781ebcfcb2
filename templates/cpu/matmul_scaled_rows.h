// A task of a product of a few rows and a b whose rows are dense. Those are read in long runs, a few at once,
// and the sums stay in the caches. The terms are added in the order in which tiles add them.
#include "cpu/matmul_result.h"
#include "cpu/tile.h"

constexpr int scaled_sums = 65536 / sizeof(Sum);

constexpr int scaled_together = 8;
// With one row, only more columns keep the sums from waiting for each other.
constexpr int scaled_width = 4 * lanes;

// Adds `count` rows of b to a strip, for a multiple of `scaled_width` columns. It asks for `fetched` of the
// rows of b that start at `soon`.
template <int height>
__attribute__((noinline)) static void add_scaled_strip(Sums sums, LeftRows a, const Weight* b, i64 step,
                                                       int count, int columns, const Weight* soon,
                                                       int fetched) {
  constexpr int vectors = height <= 2 ? 4 : tile_vectors;
  for (int j = 0; j < columns; j += vectors * lanes) {
    for (int p = 0; height > 2 && p < fetched; ++p) {
      KILN_UNROLL
      for (int line = 0; line < vectors * lanes; line += 64 / sizeof(Weight))
        __builtin_prefetch(soon + p * step + j + line, 0, 2);
    }
    RegisterTile<height, vectors> tile;
    tile.each([&](int i, int v, Vector& sum) KILN_LAMBDA { sum = vector_at(sums.at(i, j + v * lanes)); });
    tile.template multiply<1>(count, a.first, a.step, 1, b + j, step);
    tile.each([&](int i, int v, Vector sum) KILN_LAMBDA { put(sums.at(i, j + v * lanes), sum); });
  }
}

// Adds `count` rows of b, of at least a vector each. A last part of a vector is summed whole, with the
// columns before it, in a place of its own.
KILN_INLINE void add_scaled_rows(Sums sums, LeftRows a, const EvenStrips& strips, const Weight* b, i64 step,
                                 int count, int columns) {
  const int whole = columns / scaled_width * scaled_width;
  const int share = (count + strips.count - 1) / strips.count;
  int rows = 0;
  for (int strip = 0; strip < strips.count; rows += strips.height(strip++)) {
    with_constant<tile_height>(strips.height(strip), [&](auto height) KILN_LAMBDA {
      add_scaled_strip<decltype(height)::value>({sums.at(rows), sums.step}, {a.first + rows * a.step, a.step},
                                                b, step, count, whole, b + (count + strip * share) * step,
                                                share);
    });
  }
  for (int j = whole; j < columns; j += lanes) {
    for (int i = 0; i < rows; ++i) {
      RegisterTile<1, 1> tile{{{vector_at(sums.at(i, j))}}};
      tile.multiply<1>(count, a.first + i * a.step, 0, 1, b + smaller(j, columns - lanes), step);
      put(sums.at(i, j), tile.sums[0][0]);
    }
  }
}

__attribute__((noinline)) static void multiply_scaled_rows(const Arguments& args, const Tile& tile) {
  const EvenStrips strips(tile.rows, tile_height);
  alignas(64) Sum spare[max_scaled_rows][block_depth];
  alignas(64) Sum memory[2][scaled_sums];
  const int most = scaled_sums / tile.rows / scaled_width * scaled_width;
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
      for (int p = 0; p < depth; p += scaled_together) {
        add_scaled_rows(sums, {a.first + p, a.step}, strips, b + p * args.b.row, args.b.row,
                        smaller(scaled_together, depth - p), width);
      }
      if (start != 0) gather_sums(totals, sums, tile.rows, step, true);
    }
    for (int i = 0; i < tile.rows; ++i)
      put(totals.at(i, width - lanes), vector_at(totals.at(i, step - lanes)));
    write_result(args, tile, {0, tile.rows, column, columns}, {totals.at(0, borrowed), step});
  }
}
