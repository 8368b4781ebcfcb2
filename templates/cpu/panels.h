// How the CPU's product wants its right operand: as panels, each a cache line of sums wide, in which one step
// of the depth follows another.
//
// Note [Packed weights]
// A weight that is packed to be kept has its own dtype, and the same form on every CPU level. It is a row of
// groups, each four panels wide. A group is a row of blocks, each `depth_step` deep but for the last, and a
// block is its four panels. So a product reads it from front to back. The depth is padded with zeros to an
// even number, and bfloat16 has each two steps in one 32-bit word, the earlier in the low half.
#include "arguments/matmul.h"
#include "cpu/vector_access.h"

constexpr int panel_columns = 64 / sizeof(Sum);
constexpr int group_columns = group_bytes / sizeof(Sum);
constexpr int block_columns = block_bytes / sizeof(Sum);
constexpr int block_depth = block_depth_bytes / sizeof(Sum);

KILN_INLINE i64 rounded_up(i64 size, i64 unit) { return (size + unit - 1) / unit * unit; }

// Where a packed weight has the block that holds `column` and starts at step `start`.
KILN_INLINE i64 packed_block(i64 k, i64 start, i64 column) {
  return (column / group_columns * rounded_up(k, 2) + start) * group_columns;
}

// Memory for a block. With a `panel_step` of `panel_columns`, its rows are plain.
struct Panels {
  Sum* first;
  i64 row_step;
  i64 panel_step;

  KILN_INLINE Sum* at(u32 row, u32 column) const {
    return first + row * row_step + column / panel_columns * panel_step + column % panel_columns;
  }
};

// The last panel is padded with zeros, since stale bits could be slow subnormal numbers.
template <class T>
__attribute__((noinline)) static void copy_block(Panels to, const T* from, Steps steps, int rows,
                                                 int columns) {
  int done = 0;
  if (steps.column == 1) {
    done = columns / lanes * lanes;
    for (int i = 0; i < rows; ++i) {
      const T* row = from + i * steps.row;
      for (int j = 0; j < done; j += lanes) {
        __builtin_prefetch(row + j + 4 * steps.row);
        put(to.at(i, j), load_vector(row + j));
      }
    }
  } else if (steps.row == 1 && rows >= lanes) {
    done = columns / lanes * lanes;
    for (int j = 0; j < done; j += lanes) {
      for (int next = 0; next < rows; next += lanes) {
        // The last square overlaps the one before it.
        const int i = smaller(next, rows - lanes);
        const T* run = from + i + j * steps.column;
        Vector square[lanes];
        KILN_UNROLL
        for (int c = 0; c < lanes; ++c, run += steps.column) {
          __builtin_prefetch(run + lanes * steps.column, 0, 2);
          square[c] = load_vector(run);
        }
        transpose(square);
        Sum* target = to.at(i, j);
        KILN_UNROLL
        for (int r = 0; r < lanes; ++r) put(target + r * to.row_step, square[r]);
      }
    }
  }
  const int padded = rounded_up(columns, panel_columns);
  if (done == padded) return;
  for (int j = done; j < padded; j += lanes) {
    for (int i = 0; i < rows; ++i) put(to.at(i, j), Vector{});
  }
  for (int j = done; j < columns; ++j) {
    Sum* target = to.at(0, j);
    for (int i = 0; i < rows; ++i)
      target[i * to.row_step] = Sum(load(from, i * steps.row + j * steps.column));
  }
}

// Two bfloat16, which have been widened, in one word.
template <class Words>
KILN_INLINE Words paired(Words earlier, Words later) {
  return earlier >> 16 | (later & 0xffff0000);
}

// Writes a panel of widened bfloat16 as pairs of steps. `to` may be `from`.
KILN_INLINE void pair_steps(void* to, const Sum* from, int depth) {
  using Words = Lanes<u32>;
  for (int p = 0; p < depth; p += 2) {
    for (int j = 0; j < panel_columns; j += lanes) {
      const Sum* earlier = from + p * panel_columns + j;
      const Words later = p + 1 < depth ? vector_at<Words>(earlier + panel_columns) : Words{};
      put_bytes(static_cast<u32*>(to) + p / 2 * panel_columns + j, paired(vector_at<Words>(earlier), later));
    }
  }
}
