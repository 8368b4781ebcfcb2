// How the CPU's product wants its right operand: as panels, each a cache line of sums wide, in which one step
// of the depth follows another.
//
// Note [Packed weights]
// A weight that is packed to be kept has its own dtype, and the same form on every CPU level: a row of
// panels, each as deep as the weight, since memory is quickest in a few long runs. The depth is padded with
// zeros to an even number, and bfloat16 has each two steps in one 32-bit word, the earlier in the low half.
#include "arguments/matmul.h"
#include "cpu/vector_access.h"

constexpr int panel_columns = 64 / sizeof(Sum);
constexpr int group_columns = group_bytes / sizeof(Sum);
constexpr int block_columns = block_bytes / sizeof(Sum);
constexpr int block_depth = block_depth_bytes / sizeof(Sum);

KILN_INLINE i64 rounded_up(i64 size, i64 unit) { return (size + unit - 1) / unit * unit; }

KILN_INLINE i64 packed_panel_size(i64 k) { return rounded_up(k, 2) * panel_columns; }

// A vector of step `p` of a panel, from `column` on. The step at `panel` is an even one.
template <class T>
KILN_INLINE Vector panel_vector(const T* panel, u32 p, u32 column = 0) {
  if constexpr (is_same_type<T, bf16>) {
    // A tile has no register to spare for this.
    static const volatile Lanes<u32> high_halves = Lanes<u32>{} + 0xffff0000;
    const Lanes<u32> words = vector_at<Lanes<u32>>(panel + (p - p % 2) * panel_columns + 2 * column);
    // Named as `Vector`, clang would check the cast for float64 too.
    return decltype(load_vector(panel))(p % 2 == 0 ? words << 16 : words & high_halves);
  } else {
    return load_vector(panel + p * panel_columns + column);
  }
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
      Sum* target = to.at(i, 0);
      int j = 0;
      for (; j + panel_columns <= done; j += panel_columns, target += to.panel_step) {
        __builtin_prefetch(row + j + 4 * steps.row);
        KILN_UNROLL
        for (int c = 0; c < panel_columns; c += lanes) put(target + c, load_vector(row + j + c));
      }
      for (; j < done; j += lanes, target += lanes) put(target, load_vector(row + j));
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
        for (int c = 0; c < lanes; ++c, run += steps.column) square[c] = load_vector(run);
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
