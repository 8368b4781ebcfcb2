// A task of a thin product whose b is dense along k, where transposing it would be most of the work. Each
// lane sums its own terms. The depth is at least a vector.
#include "cpu/lane_sums.h"
#include "cpu/matmul_result.h"
#include "cpu/tile.h"

constexpr int dot_width = 4;
constexpr int dot_height = 3 * tile_vectors / 2;
// The sums that hold a copy of some of a, and the most terms that are summed from zero.
constexpr int dot_spare = 4 * block_depth * max_dot_rows;
constexpr int dot_depth = 8192;
constexpr int dot_columns = 512;

// Columns of b, as `dot_width` equal ranges that are read side by side. The columns of a dense b follow each
// other, so each range is one long run of memory.
struct Ranges {
  const Weight* first;
  i64 step;
  int columns;
  int each;
};

// Sums the columns from `begin` to `end` of each range. With a `pace`, it asks for that many bytes for each
// line that it reads, from `ahead` bytes past the column's start.
template <int height>
__attribute__((noinline)) static void multiply_runs(Sums sums, LeftRows a, const Ranges& b, int begin,
                                                    int end, int depth, i64 ahead, int pace) {
  using Mask = decltype(Vector{} < Vector{});
  for (int column = begin; column < end; ++column) {
    const Weight* runs[dot_width];
    KILN_UNROLL
    for (int j = 0; j < dot_width; ++j)
      runs[j] = b.first + smaller(column + j * b.each, b.columns - 1) * b.step;
    RegisterTile<height, dot_width> tile;
    const auto add = [&](i64 p, auto keep) KILN_LAMBDA {
      Vector left[height];
      KILN_UNROLL
      for (int i = 0; i < height; ++i) left[i] = keep(vector_at(a.first + i * a.step + p));
      KILN_UNROLL
      for (int j = 0; j < dot_width; ++j) {
        const Vector right = keep(load_vector(runs[j] + p));
        KILN_UNROLL
        for (int i = 0; i < height; ++i) add_product(tile.sums[i][j], left[i], right);
      }
    };
    const auto all = [](Vector x) KILN_LAMBDA { return x; };
    constexpr int line = 64 / sizeof(Weight);
    i64 p = 0;
    for (i64 soon = ahead; Sum(0.5) != 0 && p + line <= depth; p += line, soon += pace) {
      conceal(p);
      if (height > 1 && pace != 0) {
        KILN_UNROLL
        for (int j = 0; j < dot_width; ++j)
          __builtin_prefetch(reinterpret_cast<const char*>(runs[j]) + soon, 0, 2);
      }
      KILN_UNROLL
      for (int q = 0; q < line; q += lanes) add(p + q, all);
    }
    // The last vector overlaps the one before it, whose lanes are cleared.
#pragma GCC unroll 1
    for (; p < depth; p += lanes) {
      const i64 start = smaller<i64>(p, depth - lanes);
      Vector places;
      KILN_UNROLL
      for (int lane = 0; lane < lanes; ++lane) places[lane] = lane;
      const Mask is_new = places >= Sum(p - start);
      add(start, [&](Vector x) KILN_LAMBDA { return Vector(Mask(x) & is_new); });
    }
    KILN_UNROLL
    for (int i = 0; i < height; ++i) sum_four(sums.at(i, column), b.each, tile.sums[i]);
  }
}

__attribute__((noinline)) static void multiply_dots(const Arguments& args, const Tile& tile) {
  alignas(64) Sum spare[dot_spare + max_dot_rows * panel_columns];
  alignas(64) Sum memory[2][max_dot_rows][dot_columns];
  const Sums totals{memory[0][0], dot_columns};
  const Sums later{memory[1][0], dot_columns};
  const EvenStrips strips(tile.rows, dot_height);
  const int most = smaller<i64>(dot_depth, dot_spare / smaller<i64>(args.m, max_dot_rows)) / 32 * 32;
  for (int column = 0; column < tile.columns; column += dot_columns) {
    const int columns = smaller(dot_columns, tile.columns - column);
    for (int i = 0; i < tile.rows; ++i) put(totals.at(i, (columns - 1) / lanes * lanes), Vector{});
    for (i64 start = 0, depth; start < args.k; start += depth) {
      // The last piece is still a vector deep.
      const i64 left = args.k - start;
      depth = left <= most ? left : smaller<i64>(most, left - lanes);
      const LeftRows a = left_rows(args, tile.a + start * args.a.column, tile.rows, depth,
                                   {spare, rounded_up(depth, panel_columns) + panel_columns});
      const Sums sums = start == 0 ? totals : later;
      const Ranges b{tile.b + start + column * args.b.column, args.b.column, columns,
                     (columns + dot_width - 1) / dot_width};
      // Several strips take turns at the same columns, and share the fetching of the next ones. One strip
      // reads as fast as memory gives, and requests would only disturb the processor's own.
      const int turn = strips.count == 1 ? b.each : 1;
      const int pace = strips.count == 1 ? 0 : (63 + strips.count) / strips.count;
      const i64 share = depth * sizeof(Weight) / strips.count;
      for (int j = 0; j < b.each; j += turn) {
        i64 ahead = b.step * sizeof(Weight);
        for (int strip = 0, row = 0; strip < strips.count; row += strips.height(strip++), ahead += share) {
          with_constant<dot_height>(strips.height(strip), [&](auto height) KILN_LAMBDA {
            multiply_runs<decltype(height)::value>({sums.at(row), sums.step},
                                                   {a.first + row * a.step, a.step}, b, j, j + turn, depth,
                                                   ahead, pace);
          });
        }
      }
      if (start != 0) gather_sums(totals, later, tile.rows, columns, true);
    }
    write_result(args, tile, {0, tile.rows, column, columns}, totals);
  }
}
