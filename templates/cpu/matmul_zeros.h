// Finding the parts of a product that add nothing.
//
// Note [Zero rows]
// The gradient of a padded token, or of one that the loss does not read, is a row of exact zeros. Backward
// has that gradient as `a` twice: by rows for the input's gradient, and by steps of the depth for the
// weight's. Such terms are left out only where what they meet in b is finite, so no result changes. A dense
// operand is recognised by the first elements of each row.
#include "cpu/matmul_result.h"

// Integers are rare, and narrow blocks have too little work to repay the looking.
KILN_INLINE bool seeks_zeros(int columns) { return Sum(0.5) != 0 && columns >= group_columns; }

KILN_INLINE bool are_zero(const Element* first, int count) {
  constexpr int bits = 8 * sizeof(Element);
  constexpr u64 magnitude = ~u64{0} >> (65 - bits);
  constexpr u64 magnitudes = ~u64{0} / (2 * magnitude + 1) * magnitude;
  constexpr int per_word = 64 / bits;
  int i = 0;
  for (; i + 4 * per_word <= count; i += 4 * per_word) {
    const auto word = [&](int j) KILN_LAMBDA { return vector_at<u64>(first + i + j * per_word); };
    if (((word(0) | word(1) | word(2) | word(3)) & magnitudes) != 0) return false;
  }
#pragma GCC unroll 1
  for (; i < count; ++i) {
    if (Sum(load(first, i)) != 0) return false;
  }
  return true;
}

// False too for a block that is dense in neither direction.
template <class T>
__attribute__((noinline)) static bool is_finite_block(const T* first, Steps steps, int rows, int columns) {
  if (steps.column != 1) return steps.row == 1 && is_finite_block(first, {steps.column, 1}, columns, rows);
  decltype(Vector{} != Vector{}) found{};
  for (int i = 0; i < rows; ++i, first += steps.row) {
    for (int j = 0; j < columns; j += lanes) {
      const Vector x = j + lanes <= columns ? load_vector(first + j) : load_some(first + j, columns - j);
      found |= x - x != 0;
    }
  }
  for (int i = 0; i < lanes; ++i) {
    if (found[i] != 0) return false;
  }
  return true;
}

// The steps of a block that have terms to add, as runs.
struct LiveSteps {
  struct Run {
    int first;
    int length;
  };

  // All but the last run are whole squares for `copy_block`, and each starts on a pair of bfloat16.
  __attribute__((noinline)) void find(const Arguments& args, const Element* a, int rows, const Weight* b,
                                      int columns, int steps) {
    const bool is_by_steps = args.a.row == 1 && args.a.column != 1 && args.b.column == 1 && args.b.row != 1;
    if (!is_by_steps || !seeks_zeros(columns) || args.method == Method::packed) {
      runs[0] = {0, steps}, count = 1, depth = steps;
      return;
    }
    count = depth = 0;
    for (int p = 0; p < steps;) {
      if (are_zero(a + p * args.a.column, rows) && is_finite_block(b + p * args.b.row, args.b, 1, columns)) {
        ++p;
        continue;
      }
      p -= p % 2;
      if (count == 0 || runs[count - 1].first + runs[count - 1].length != p) runs[count++] = {p, 0};
      const int length = smaller(lanes, steps - p);
      runs[count - 1].length += length, depth += length, p += length;
    }
  }

  Run runs[block_depth / lanes];
  int count;
  // Their total length.
  int depth;
};

// A block of b, or else of a, with its live steps moved together.
template <class T>
KILN_INLINE void copy_live_rows(Panels to, const T* from, Steps steps, const LiveSteps& live, int columns) {
  for (int i = 0; i < live.count; to.first += live.runs[i++].length * to.row_step)
    copy_block(to, from + live.runs[i].first * steps.row, steps, live.runs[i].length, columns);
}

KILN_INLINE LeftRows live_left_rows(const Arguments& args, const Element* from, int rows,
                                    const LiveSteps& live, Sums spare) {
  if (live.count == 1)
    return left_rows(args, from + live.runs[0].first * args.a.column, rows, live.depth, spare);
  Panels to{spare.first, spare.step, panel_columns};
  for (int i = 0; i < live.count; to.first += live.runs[i++].length)
    copy_block(to, from + live.runs[i].first * args.a.column, args.a, rows, live.runs[i].length);
  return {spare.first, spare.step};
}

// Tells the rows of a that add nothing to one block's sums.
struct ZeroRows {
  // How many rows from `from` on, up to `most`, are as the first is, which `is_zero` then says.
  __attribute__((noinline)) int run(const Arguments& args, const Element* from, int most) {
    is_zero = false;
    if (!may_skip) return most;
    is_zero = are_zero(from, depth);
    if (is_zero && !has_checked) {
      has_checked = true;
      is_zero = may_skip = is_finite_block(b, args.b, depth, columns);
      if (!may_skip) return most;
    }
    int rows = 1;
    while (rows < most && are_zero(from + rows * args.a.row, depth) == is_zero) ++rows;
    return rows;
  }

  const Weight* b;
  int depth;
  int columns;
  bool may_skip;
  bool has_checked = false;
  bool is_zero = false;
};
