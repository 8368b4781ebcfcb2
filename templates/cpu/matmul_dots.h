// A task of a thin product whose b is dense along k, where transposing it would be most of the work. Each
// lane sums its own terms. The depth is at least a vector.
#include "cpu/matmul_result.h"
#include "cpu/tile.h"

constexpr int dot_width = 4;
constexpr int dot_height = 3 * tile_vectors / 2;
constexpr int dot_depth = 4 * block_depth;
constexpr int dot_columns = 256;

template <int size>
KILN_INLINE Vector add_blocks(Vector a, Vector b) {
  return shuffled<Blocks<size, false>>(a, b) + shuffled<Blocks<size, true>>(a, b);
}

template <int size>
KILN_INLINE Vector fold_quads(Vector x) {
  if constexpr (size >= lanes) {
    return x;
  } else {
    return fold_quads<2 * size>(x + shuffled<Swapped<size>>(x, x));
  }
}

// Writes the sum of each vector's lanes.
template <int count = lanes>
KILN_INLINE void sum_four(Sum* to, const Vector (&x)[4]) {
  if constexpr (count < 4) {
    for (int j = 0; j < 4; ++j) to[j] = sum_of_lanes(x[j]);
  } else {
    const Vector all =
        fold_quads<4>(add_blocks<(count < 4 ? 1 : 2)>(add_blocks<1>(x[0], x[1]), add_blocks<1>(x[2], x[3])));
    put(to, Quad{all[0], all[1], all[2], all[3]});
  }
}

// Writes `dot_width` sums in each row. `runs` are columns of b. Meanwhile it asks for the memory `ahead`
// bytes past their starts, `pace` bytes of it for each line that it reads.
template <int height>
KILN_INLINE void multiply_runs(Sums sums, LeftRows a, const Weight* const (&runs)[dot_width], int depth,
                               i64 ahead, int pace) {
  using Mask = decltype(Vector{} < Vector{});
  RegisterTile<height, dot_width> tile;
  const auto add = [&](i64 p, auto keep) KILN_LAMBDA {
    Vector left[height];
    KILN_UNROLL
    for (int i = 0; i < height; ++i) left[i] = keep(vector_at(a.first + i * a.step + p));
    KILN_UNROLL
    for (int j = 0; j < dot_width; ++j) {
      Vector right = keep(load_vector(runs[j] + p));
#if defined(__AVX__) && !defined(KILN_WIDEST)
      // Or else g++ reads it again for each row.
      if constexpr (height > 1) asm("" : "+v"(right));
#endif
      KILN_UNROLL
      for (int i = 0; i < height; ++i) tile.sums[i][j] = fused(left[i], right, tile.sums[i][j]);
    }
  };
  const auto all = [](Vector x) KILN_LAMBDA { return x; };
  constexpr int line = 64 / sizeof(Weight);
  i64 p = 0;
  for (; Sum(0.5) != 0 && p + line <= depth; p += line, ahead += pace) {
    KILN_UNROLL
    for (int j = 0; j < dot_width; ++j)
      __builtin_prefetch(reinterpret_cast<const char*>(runs[j]) + ahead, 0, 2);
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
  for (int i = 0; i < height; ++i) sum_four(sums.at(i), tile.sums[i]);
}

// For the columns from `first` on, at every `dot_width`th.
template <int height>
__attribute__((noinline)) static void multiply_dot_strip(Sums sums, LeftRows a, const Weight* first, i64 step,
                                                         int columns, int depth, i64 ahead, int pace) {
  for (int column = 0; column < columns; column += dot_width, sums.first += dot_width) {
    const Weight* runs[dot_width];
    KILN_UNROLL
    for (int j = 0; j < dot_width; ++j) runs[j] = first + smaller(column + j, columns - 1) * step;
    multiply_runs<height>(sums, a, runs, depth, ahead, pace);
  }
}

__attribute__((noinline)) static void multiply_dots(const Arguments& args, const Tile& tile) {
  alignas(64) Sum spare[max_dot_rows][dot_depth + panel_columns];
  alignas(64) Sum memory[2][max_dot_rows][dot_columns];
  const Sums totals{memory[0][0], dot_columns};
  const Sums later{memory[1][0], dot_columns};
  const EvenStrips strips(tile.rows, dot_height);
  // Even pieces, of which the last is still a vector deep.
  const i64 pieces = (args.k + dot_depth - 1) / dot_depth;
  const i64 depth_step = rounded_up((args.k + pieces - 1) / pieces, 32);
  for (int column = 0; column < tile.columns; column += dot_columns) {
    const int columns = smaller(dot_columns, tile.columns - column);
    for (int i = 0; i < tile.rows; ++i) put(totals.at(i, (columns - 1) / lanes * lanes), Vector{});
    for (i64 start = 0, depth; start < args.k; start += depth) {
      const i64 left = args.k - start;
      depth = left <= depth_step ? left : smaller(depth_step, left - lanes);
      const LeftRows a = left_rows(args, tile.a + start * args.a.column, tile.rows, depth,
                                   {spare[0], sizeof spare[0] / sizeof(Sum)});
      const Sums sums = start == 0 ? totals : later;
      const i64 share = depth * sizeof(Weight) / strips.count;
      // Several strips take turns at the same few runs, and share the fetching of the next ones.
      const int turn = strips.count == 1 ? columns : dot_width;
      for (int j = 0; j < columns; j += turn) {
        const Weight* first = tile.b + start + (column + j) * args.b.column;
        i64 ahead = dot_width * args.b.column * sizeof(Weight);
        for (int strip = 0, row = 0; strip < strips.count; row += strips.height(strip++), ahead += share) {
          with_constant<dot_height>(strips.height(strip), [&](auto height) KILN_LAMBDA {
            multiply_dot_strip<decltype(height)::value>(
                {sums.at(row, j), sums.step}, {a.first + row * a.step, a.step}, first, args.b.column,
                smaller(turn, columns - j), depth, ahead, (63 + strips.count) / strips.count);
          });
        }
      }
      if (start != 0) gather_sums(totals, later, tile.rows, columns, true);
    }
    write_result(args, tile, {0, tile.rows, column, columns}, totals);
  }
}
