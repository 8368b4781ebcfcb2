// A block of a convolution's matrix product, in register tiles. Each row of the left operand has an address
// of its own and consists of runs, so that a window is read where it lies. The right operand is panels in the
// second cache, over which a strip of rows passes from the first.
#include "cpu/convolution_sweeps.h"
#include "cpu/pair_dot.h"
#include "cpu/panels.h"
#include "cpu/tile.h"

// Where the processor multiplies pairs of bfloat16, both operands hold two steps of the depth in the place of
// each sum. Offsets and lengths along the depth then count pairs.
constexpr bool may_pair_steps = may_dot_pairs && is_same_type<Element, bf16>;
KILN_INLINE bool pairs_steps(const Arguments& args) {
  return may_pair_steps && dots_pairs(args.has_dot_instruction);
}

// Memory is asked for between runs, so they are short.
constexpr int max_run = 32;

// Steps of the depth that follow each other in every row, from `offset` on.
struct Run {
  i64 offset;
  i64 length;
};

// Returns the end of the list.
KILN_INLINE Run* add_runs(Run* to, i64 offset, i64 length, int depth_step = 1) {
  for (; length > max_run; length -= max_run, offset += max_run * depth_step) *to++ = {offset, max_run};
  if (length > 0) *to++ = {offset, length};
  return to;
}

// Rows of memory that the next block will read. Their lines are asked for a few at a time, so that memory
// works while the multipliers do.
struct Lookahead {
  const char* row = nullptr;
  i64 step = 0;
  i64 bytes = 0;
  i64 lines = 0;
  i64 done = 0;

  Lookahead() = default;
  template <class T>
  KILN_INLINE Lookahead(const T* first, i64 row_step, i64 rows, i64 length)
      : row(reinterpret_cast<const char*>(first)),
        step(row_step * sizeof(T)),
        bytes(length * sizeof(T)),
        lines(rows * ((bytes + 63) / 64)) {}

  KILN_INLINE void fetch(i64 count) {
    count = smaller(count, lines);
    lines -= count;
    const char* at = row;
    i64 offset = done;
    for (; count > 0; --count) {
      __builtin_prefetch(at + offset, 0, 2);
      offset += 64;
      const i64 is_ended = -i64(offset >= bytes);
      at += step & is_ended;
      offset &= ~is_ended;
    }
    row = at;
    done = offset;
  }
};

struct Product {
  const Run* runs;
  const Run* runs_end;
  const Sum* panels;
  i64 panel_step;
  // They are rounded up to whole vectors.
  i64 columns;
  // What each column's sums are added to, or null to add them to the totals.
  const Sum* start;
  // From a row's address to its first total.
  i64 totals_offset;
  // Whether the left operand is too large for the second cache, or comes from beyond it.
  bool fetches_left;
  Lookahead ahead;
  i64 lines_per_run = 0;
  bool is_paired = false;

  KILN_INLINE i64 tiles() const { return (columns + tile_width - 1) / tile_width; }
  // Spreads the lookahead over the products of so many rows.
  KILN_INLINE void pace(i64 rows) {
    const i64 chances = (rows + tile_height - 1) / tile_height * tiles() * (runs_end - runs);
    lines_per_run = chances == 0 ? 0 : smaller<i64>((ahead.lines + chances - 1) / chances, 16);
  }
};

// Rows after `last` repeat that one. `fetched` are the rows of the next strip that this tile asks for.
template <int height, int vectors, int depth_step, bool is_paired>
KILN_INLINE void multiply_tile(Product& product, const Sum* const* left, Sum* const* totals, int last,
                               u64 column, Range fetched) {
  const auto row = [&](int i) KILN_LAMBDA { return height > 4 ? i : smaller(i, last); };
  const i64 offset = product.totals_offset + column;
  const Sum* rows[height];
  KILN_UNROLL
  for (int i = 0; i < height; ++i) {
    rows[i] = depth_step == 1 || height == 4 ? left[row(i)] : left[0] + i;
    for (int j = 0; j < vectors * lanes; j += panel_columns)
      __builtin_prefetch(totals[height + i] + offset + j, 1);
  }
  RegisterTile<height, vectors> tile;
  const i64 panel_step = product.panel_step;
  const Sum* panel = product.panels + column / panel_columns * panel_step + column % panel_columns;
  for (const Run* run = product.runs; run != product.runs_end; ++run) {
    i64 at = run->offset;
    if (product.ahead.lines > 0) product.ahead.fetch(product.lines_per_run);
    for (i64 i = fetched.start; i < fetched.end(); ++i) {
      const Sum* soon = (depth_step == 1 ? left[height + i] : left[height] + i * max_run) + at;
      __builtin_prefetch(soon);
      __builtin_prefetch(soon + panel_columns);
    }
    const auto add = [&](int p) KILN_LAMBDA {
      const auto right = [&](int j) KILN_LAMBDA {
        return panel + j * lanes / panel_columns * panel_step + j * lanes % panel_columns + p * panel_columns;
      };
      if constexpr (is_paired) {
        tile.each([&](int i, int j, Vector& sum) KILN_LAMBDA {
          sum = add_pair_dot(sum, Lanes<u32>{} + vector_at<u32>(rows[i] + at + p * depth_step),
                             vector_at<Lanes<u32>>(right(j)));
        });
      } else {
        tile.add([&](int i) KILN_LAMBDA { return rows[i][at + p * depth_step]; },
                 [&](int j) KILN_LAMBDA { return vector_at(right(j)); });
      }
    };
    i64 length = run->length;
    // Integers are rare, and unrolling for them would only slow the compiler.
    for (; Sum(0.5) != 0 && length >= 4; length -= 4, at += 4 * depth_step, panel += 4 * panel_columns) {
      KILN_UNROLL
      for (int p = 0; p < 4; ++p) add(p);
    }
#pragma GCC unroll 1
    for (; length > 0; --length, at += depth_step, panel += panel_columns) add(0);
  }
  if (const Sum* start = product.start) {
    tile.each([&](int, int j, Vector& sum) KILN_LAMBDA { sum += vector_at(start + column + j * lanes); });
  } else {
    tile.each([&](int i, int j, Vector& sum)
                  KILN_LAMBDA { sum += vector_at(totals[row(i)] + offset + j * lanes); });
  }
  KILN_UNROLL
  for (int i = 0; i < height; ++i) {
    Sum* const to = totals[row(i)] + offset;
    KILN_UNROLL
    for (int j = 0; j < vectors; ++j) put(to + j * lanes, tile.sums[i][j]);
  }
}

// With fewer than four rows the sums would wait for each other, so four cost no more.
template <int height, int depth_step, bool is_paired>
__attribute__((noinline)) static void multiply_strip(Product& product, const Sum* const* left,
                                                     Sum* const* totals, int last, int fetched_per_tile) {
  const i64 columns = rounded_up(product.columns, lanes);
  i64 column = 0;
  Range fetched{0, fetched_per_tile};
  const auto cover = [&](auto constant) KILN_LAMBDA {
    constexpr int vectors = decltype(constant)::value;
    for (; column + vectors * lanes <= columns; column += vectors * lanes) {
      multiply_tile<height, vectors, depth_step, is_paired>(product, left, totals, last, column, fetched);
      fetched = {fetched.end(), smaller(fetched.size, tile_height - fetched.end())};
    }
  };
  cover(Constant<tile_vectors>{});
  if constexpr (tile_vectors > 2) cover(Constant<2>{});
  cover(Constant<1>{});
}

// Rows as strips of nearly equal heights, since a very low one cannot keep the multipliers busy.
struct Strips {
  KILN_INLINE explicit Strips(int rows)
      : count((rows + tile_height - 1) / tile_height), low(rows / count), tall(rows % count) {}
  KILN_INLINE int start(int strip) const { return strip * low + smaller(strip, tall); }
  KILN_INLINE int height(int strip) const { return low + (strip < tall); }

  int count;
  int low;
  int tall;
};

// The address of each row. Tiles look a strip ahead, so more follow the last, which are never read.
template <class T>
struct Rows {
  T* at[max_convolution_rows + 2 * tile_height];

  KILN_INLINE void end_at(int count) {
    for (int i = 0; i < 2 * tile_height; ++i) at[count + i] = at[count - 1];
  }
};

// Step `p` of a run lies `p * depth_step` after its start.
template <int depth_step = 1, bool is_paired = false>
__attribute__((noinline)) static void multiply_strips(Product& product, const Rows<const Sum>& left,
                                                      const Rows<Sum>& totals, Strips strips, Range some) {
  if constexpr (may_pair_steps && !is_paired) {
    if (product.is_paired) return multiply_strips<depth_step, true>(product, left, totals, strips, some);
  }
  const int tiles = product.tiles();
  const int fetched_per_tile = product.fetches_left ? (tile_height + tiles - 1) / tiles : 0;
  for (int strip = some.start; strip < some.end(); ++strip) {
    const int row = strips.start(strip);
    const int height = strips.height(strip);
    const auto multiply = height == 6   ? multiply_strip<6, depth_step, is_paired>
                          : height == 5 ? multiply_strip<5, depth_step, is_paired>
                                        : multiply_strip<4, depth_step, is_paired>;
    multiply(product, left.at + row, totals.at + row, height - 1, fetched_per_tile);
  }
}
static_assert(tile_height == 6);

// `from` has whole vectors.
KILN_INLINE void round_run(Element* to, const Sum* from, i64 length) {
  for (; length >= lanes; length -= lanes, to += lanes, from += lanes) store_vector(to, vector_at(from));
  if (length == 0) return;
  Element last[lanes];
  store_vector(last, vector_at(from));
  KILN_UNROLL
  for (int size = lanes / 2; size > 0; size /= 2) {
    const i64 done = length & -2 * size;
    if ((length & size) != 0) __builtin_memcpy(to + done, last + done, size * sizeof(Element));
  }
}

// Fills whole vectors with those columns of the bias, or with zeros.
KILN_INLINE void widen_bias(const Arguments& args, Sum* to, Range columns) {
  const Element* from = args.context.t3 + columns.start;
  for (i64 j = 0; j < columns.size; j += lanes) {
    const i64 left = columns.size - j;
    put(to + j,
        !args.has_bias ? Vector{} : (left >= lanes ? load_vector(from + j) : load_some(from + j, left)));
  }
}
