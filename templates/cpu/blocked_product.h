// One task's part of a matrix product whose operands are not stored as matrices. A block of the right operand
// is copied into panels that stay in the second cache. Strips of a few rows of the left one, in the first
// cache, then pass over it.
//
// A `Problem` has:
//   left_rows                               the rows that it copies at a time
//   left_row_step, left_depth_step          how a strip lies in memory
//   copy_left(to, rows, depth)              fills strips, `strip_size` apart, as `Strips` divides the rows,
//                                           and returns a `Lookahead`
//   copy_right(to, depth, columns)          fills panels, `panel_size` apart
//   locate_rows(rows, starts)               where each row of the result starts
//   finish_row(totals, columns)             the last word on a row's sums before they are rounded
#include "cpu/vectors.h"

// The extra line keeps strips and panels out of each other's cache sets.
constexpr int strip_size = panel_height * (block_depth + 16);
constexpr int panel_size = panel_width * (block_depth + 1);

struct Range {
  i64 start;
  i64 size;

  KILN_INLINE i64 end() const { return start + size; }
  // One of `parts` nearly equal pieces, which start at multiples of `unit`.
  KILN_INLINE Range part(i64 index, i64 parts, i64 unit = 1) const {
    const i64 units = (size + unit - 1) / unit;
    const auto edge = [&](i64 i) {
      return smaller(size, (units / parts * i + smaller(i, units % parts)) * unit);
    };
    return {start + edge(index), edge(index + 1) - edge(index)};
  }
  // How many pieces of at most `most` it takes; an empty range is one.
  KILN_INLINE i64 pieces(i64 most) const { return size == 0 ? 1 : (size + most - 1) / most; }
};

// Rows as strips of nearly equal heights, since a very low one cannot keep the multipliers busy.
struct Strips {
  KILN_INLINE explicit Strips(int rows)
      : count((rows + panel_height - 1) / panel_height), low(rows / count), tall(rows % count) {}
  KILN_INLINE int height(int strip) const { return low + (strip < tall); }

  int count;
  int low;
  int tall;
};

KILN_INLINE Vector widened_at(const Element* from) {
  if constexpr (is_native) return vector_at(from);
  Sum values[lanes];
  for (int lane = 0; lane < lanes; ++lane) values[lane] = Sum(load(from, lane));
  return vector_at(values);
}

// Without `from`, zeros.
__attribute__((noinline)) static void copy_run(Sum* to, const Element* from, i64 length) {
  if (length < lanes) {
    for (i64 i = 0; i < length; ++i) to[i] = from == nullptr ? Sum(0) : Sum(load(from, i));
    return;
  }
  const auto each = [&](auto value) KILN_LAMBDA {
#pragma GCC unroll 2
    for (i64 i = 0; i < length - lanes; i += lanes) put(to + i, value(i));
    put(to + length - lanes, value(length - lanes));
  };
  if (from != nullptr) return each([&](i64 i) KILN_LAMBDA { return widened_at(from + i); });
  // A zero that the compiler could see would become a call to memset, which is slow on short runs.
  volatile Sum zero = 0;
  const Vector zeros = Vector{} + zero;
  each([&](i64) KILN_LAMBDA { return zeros; });
}

// Spreads one row of the right operand over the panels. The last is padded with zeros, since stale bits could
// be slow subnormal numbers.
template <class T>
__attribute__((noinline)) static void spread_row(Sum* to, const T* from, i64 columns) {
  constexpr bool is_widened = sizeof(T) == sizeof(Sum);
  for (; columns >= panel_width; columns -= panel_width, from += panel_width, to += panel_size) {
    for (int half = 0; half < panel_width; half += lanes) {
      if constexpr (is_widened) {
        put(to + half, vector_at(from + half));
      } else {
        put(to + half, widened_at(from + half));
      }
    }
  }
  if (columns == 0) return;
  put(to, Vector{});
  put(to + lanes, Vector{});
  for (i64 j = 0; j < columns; ++j) to[j] = Sum(load(from, j));
}

template <class Result>
__attribute__((noinline)) static void store_run(Result* __restrict to, const Sum* from, i64 length) {
  for (i64 i = 0; i < length; ++i) store(to, i, from[i]);
}

// Rows in memory that the next copy is likely to read. They are fetched a little at a time, between products.
struct Lookahead {
  const Element* first;
  i64 step;
};

// For a copy that reads short rows far apart, which the processor does not foresee.
KILN_INLINE void fetch_soon(const Element* run, i64 length) {
  for (i64 i = 0; i < length; i += 64 / sizeof(Element)) __builtin_prefetch(run + i);
}

// Each block is summed from zero and then added to the total, which keeps long sums accurate.
template <int height, int row_step, int depth_step>
KILN_FUSED static void multiply_strip(const Sum* strip, const Sum* panels, i64 depth, i64 columns,
                                      Sum* const* totals, bool is_first, Lookahead ahead) {
  for (i64 column = 0; column < columns; column += panel_width, panels += panel_size) {
    Vector left[height] = {};
    Vector right[height] = {};
    KILN_UNROLL
    for (int i = 0; i < height; ++i) __builtin_prefetch(totals[i] + column + panel_width, 1);
    const Sum* a = strip;
    const Sum* b = panels;
    const auto add_products = [&](int step) KILN_LAMBDA {
      const Vector b_left = vector_at(b + step * panel_width);
      const Vector b_right = vector_at(b + step * panel_width + lanes);
      KILN_UNROLL
      for (int i = 0; i < height; ++i) {
        left[i] += a[i * row_step + step * depth_step] * b_left;
        right[i] += a[i * row_step + step * depth_step] * b_right;
      }
    };
    const Element* soon = ahead.first + smaller<i64>(column / panel_width * 2, panel_height - 2) * ahead.step;
    i64 p = depth;
    // Unrolling the rare strips too would double the time that this takes to compile.
    for (; height == panel_height && p >= 8; p -= 8, a += 8 * depth_step, b += 8 * panel_width, soon += 8) {
      __builtin_prefetch(soon);
      __builtin_prefetch(soon + ahead.step);
      KILN_UNROLL
      for (int i = 0; i < 8; ++i) add_products(i);
    }
    for (; p > 0; --p, a += depth_step, b += panel_width) add_products(0);
    KILN_UNROLL
    for (int i = 0; i < height; ++i) {
      Sum* total = totals[i] + column;
      put(total, is_first ? left[i] : left[i] + vector_at(total));
      put(total + lanes, is_first ? right[i] : right[i] + vector_at(total + lanes));
    }
  }
}

template <class Problem, int most = panel_height, class... Rest>
KILN_INLINE void multiply_strip_of(int height, Rest... rest) {
  if (height == most) return multiply_strip<most, Problem::left_row_step, Problem::left_depth_step>(rest...);
  if constexpr (most > 1) multiply_strip_of<Problem, most - 1>(height, rest...);
}

// A task's scratch memory.
struct Buffers {
  Sum strips[max_left_rows / panel_height * strip_size];
  Sum panels[block_columns / panel_width * panel_size];
  // Present only if the result cannot hold its own totals.
  Sum totals[block_rows][block_columns];
};
static_assert(sizeof(Buffers) - sizeof(Buffers::totals) <= buffers_size * sizeof(Sum));

template <class Problem, class Result>
KILN_INLINE void multiply_block(const Problem& problem, Range rows, Range columns, Range depth,
                                Buffers& buffers) {
  const bool is_direct = sizeof(Result) == sizeof(Sum) && columns.size % panel_width == 0;
  const i64 steps = depth.pieces(block_depth);
  for (i64 step = 0; step < steps; ++step) {
    const Range some_depth = depth.part(step, steps, 8);
    problem.copy_right(buffers.panels, some_depth, columns);
    for (i64 done = 0; done < rows.size;) {
      const i64 left = rows.size - done;
      // The last two copies share their rows, so that neither is very low.
      const bool is_near_end = left > Problem::left_rows && left < Problem::left_rows + panel_height;
      const Range some_rows{rows.start + done,
                            is_near_end ? (left + 1) / 2 : smaller(left, Problem::left_rows)};
      const Lookahead ahead = problem.copy_left(buffers.strips, some_rows, some_depth);
      Result* results[Problem::left_rows];
      Sum* totals[Problem::left_rows];
      problem.locate_rows(some_rows, results);
      for (int i = 0; i < some_rows.size; ++i) {
        results[i] += columns.start;
        totals[i] = is_direct ? reinterpret_cast<Sum*>(results[i]) : buffers.totals[done + i];
      }
      const Strips strips(some_rows.size);
      for (int strip = 0, row = 0; strip < strips.count; row += strips.height(strip++)) {
        multiply_strip_of<Problem>(strips.height(strip), buffers.strips + strip * strip_size, buffers.panels,
                                   some_depth.size, columns.size, totals + row, step == 0, ahead);
      }
      for (int i = 0; step == steps - 1 && i < some_rows.size; ++i) {
        problem.finish_row(totals[i], columns);
        if (!is_direct) store_run(results[i], totals[i], columns.size);
      }
      done += some_rows.size;
    }
  }
}

template <class Result, class Problem>
KILN_INLINE void multiply(const Problem& problem, Range rows, Range columns, Range depth, Buffers& buffers) {
  if (rows.size == 0 || columns.size == 0) return;
  const i64 down = rows.pieces(block_rows);
  const i64 across = columns.pieces(block_columns);
  for (i64 block = 0; block < down * across; ++block) {
    multiply_block<Problem, Result>(problem, rows.part(block / across, down, panel_height),
                                    columns.part(block % across, across, panel_width), depth, buffers);
  }
}
