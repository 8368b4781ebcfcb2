// A task of a product in any layout. A block of b, as panels, stays in the second cache while the rows of a
// pass over it, a few strips at a time.
#include "cpu/matmul_panels.h"
#include "cpu/matmul_zeros.h"

constexpr int chunk_rows = 4 * tile_height;
constexpr bool may_pair = may_dot_pairs && is_same_type<Element, bf16>;

struct BlockBuffers {
  // The extra lines keep panels, and rows, out of each other's cache sets.
  Sum panels[(block_depth + 1) * block_columns];
  Sum rows[chunk_rows][block_depth + panel_columns];
  Sum sums[chunk_rows][block_columns];
  Sum kept[is_native ? 1 : max_kept_rows][block_columns];
  LiveSteps live;
};

KILN_INLINE bool holds_pairs(i64 depth_step, i64 side_step, int depth) {
  return depth_step == 1 && side_step % 2 == 0 && depth % 2 == 0;
}

// The words of bfloat16 pairs are moved as if they were sums.
template <class T>
static void copy_paired_panels(Panels to, const T* from, Steps steps, const LiveSteps& live, int columns) {
  const int depth = live.depth;
  if (holds_pairs(steps.row, steps.column, depth))
    return copy_block(to, reinterpret_cast<const Sum*>(from), {1, steps.column / 2}, depth / 2, columns);
  copy_live_rows(to, from, steps, live, columns);
  for (int j = 0; j < columns; j += panel_columns) pair_steps(to.at(0, j), to.at(0, j), depth);
}

template <class T>
static LeftRows paired_rows(const Arguments& args, const T* from, int rows, const LiveSteps& live,
                            Sums spare) {
  const int depth = live.depth;
  if (holds_pairs(args.a.column, args.a.row, depth))
    return {reinterpret_cast<const Sum*>(from), args.a.row / 2};
  // The copy's padding ends an odd depth with a zero.
  const LeftRows widened = live_left_rows(args, from, rows, live, spare);
  for (int i = 0; i < rows; ++i) {
    Sum* row = spare.at(i);
    for (int p = 0; p < depth; p += 2)
      put_bytes(row + p / 2, paired(vector_at<u32>(row + p), vector_at<u32>(row + p + 1)));
  }
  return widened;
}

template <class T>
KILN_INLINE Upcoming upcoming(const T* first, Steps steps, int rows, int columns) {
  const char* bytes = reinterpret_cast<const char*>(first);
  constexpr int size = sizeof(T);
  if (rows <= 0 || columns <= 0) return {};
  if (steps.column == 1) return {bytes, steps.row * size, rows, columns * size};
  return steps.row == 1 ? Upcoming{bytes, steps.column * size, columns, rows * size} : Upcoming{};
}

// Adds the terms from `start` on, for some of the tile's columns.
template <class T>
KILN_INLINE void add_block(const Arguments& args, const Tile& tile, int column, int columns, i64 start,
                           int depth, Block<T> b, BlockBuffers& buffers) {
  const Sums sums{buffers.sums[0], block_columns};
  const Sums spare{buffers.rows[0], sizeof buffers.rows[0] / sizeof(Sum)};
  const Sums kept = is_native ? Sums{reinterpret_cast<Sum*>(tile.out) + column, args.n}
                              : Sums{buffers.kept[0], block_columns};
  const bool is_last = start + depth == args.k;
  ZeroRows zeros{tile.b + start * args.b.row + column * args.b.column, depth, columns,
                 seeks_zeros(columns) && args.a.column == 1 && args.method != Method::packed};
  for (int row = 0, rows; row < tile.rows; row += rows) {
    const Element* from = tile.a + row * args.a.row + start * args.a.column;
    // The last two chunks of a run share their rows, so that neither is very low.
    constexpr int ample = chunk_rows + 2 * tile_height;
    const int run = zeros.run(args, from, smaller(ample, tile.rows - row));
    rows = run <= chunk_rows ? run : (run < ample ? chunk_rows / 2 : chunk_rows);
    if (zeros.is_zero) {
      __builtin_memset(sums.first, 0, rows * sizeof buffers.sums[0]);
    } else {
      LeftRows a;
      if constexpr (is_same_type<T, Pair>) {
        a = paired_rows(args, from, rows, buffers.live, spare);
      } else {
        a = live_left_rows(args, from, rows, buffers.live, spare);
      }
      // The processor foresees dense rows by itself.
      const int next_rows = args.a.column != 1 ? smaller(chunk_rows, tile.rows - row - rows) : 0;
      const Upcoming next = upcoming(from + rows * args.a.row, args.a, next_rows, depth);
      const Upcoming results =
          upcoming(tile.out + row * args.n + column, {args.n, 1}, is_native || is_last ? rows : 0, columns);
      multiply_panels(sums.first, a, rows, b, columns, next, results);
    }

    const Sums earlier{kept.at(row), kept.step};
    if (!is_last) {
      gather_sums(earlier, sums, rows, columns, start != 0);
      continue;
    }
    if (start != 0) gather_sums(sums, earlier, rows, columns, true);
    write_result(args, tile, {row, rows, column, columns}, sums);
  }
}

template <class Stored = Weight>
__attribute__((noinline)) static void multiply_blocks(const Arguments& args, const Tile& tile) {
  alignas(64) BlockBuffers buffers;
  const bool is_packed = args.method == Method::packed;
  const bool is_paired = may_pair && dots_pairs(args.has_dot_instruction);
  // A packed weight needs no buffer, and a narrower block is sooner done with.
  const int width = is_packed ? group_columns : block_columns;
  for (int column = 0; column < tile.columns; column += width) {
    const int columns = smaller(width, tile.columns - column);
    for (i64 start = 0; start == 0 || start < args.k; start += args.depth_step) {
      const int depth = int(smaller(args.depth_step, args.k - start));
      const auto add = [&](auto panels) KILN_LAMBDA {
        add_block(args, tile, column, columns, start, depth, panels, buffers);
      };
      const Panels copy{buffers.panels, panel_columns, (depth + 1) * panel_columns};
      const Stored* source = tile.b + start * args.b.row + column * args.b.column;
      LiveSteps& live = buffers.live;
      live.find(args, tile.a + start * args.a.column, tile.rows, source, columns, depth);
      const i64 step = packed_panel_size(args.k);
      const Stored* top = args.context.t1 + (tile.first_column + column) / panel_columns * step;
      const Stored* packed = top + start * panel_columns;
      const Stored* next =
          start + depth < args.k ? packed + depth * panel_columns : top + width / panel_columns * step;
      const auto block = [&](auto* type, int depth) KILN_LAMBDA {
        using T = decltype(element_of(type));
        if (!is_packed)
          return Block<T>{reinterpret_cast<const T*>(copy.first), copy.panel_step, depth, nullptr};
        return Block<T>{reinterpret_cast<const T*>(packed), step / i64(sizeof(T) / sizeof(Stored)), depth,
                        reinterpret_cast<const T*>(next)};
      };
      if constexpr (may_pair && sizeof(Stored) == 2) {
        if (is_paired) {
          if (!is_packed) copy_paired_panels(copy, source, args.b, live, columns);
          add(block(static_cast<Pair*>(nullptr), (live.depth + 1) / 2));
          continue;
        }
      }
      if constexpr (is_same_type<Stored, f16> || is_same_type<Stored, bf16>) {
        if (is_packed) {
          add(Block<Stored>{packed, step, depth, next});
          continue;
        }
      }
      if (!is_packed) copy_live_rows(copy, source, args.b, live, columns);
      add(block(static_cast<Sum*>(nullptr), live.depth));
    }
  }
}
