// Some rows of a times a block of panels, in register tiles.
#include "cpu/matmul_result.h"
#include "cpu/pair_dot.h"
#include "cpu/tile.h"

// Panels of sums, of a packed weight's elements, or of `Pair`s. `step` counts those.
template <class T>
struct Block {
  const T* first;
  i64 step;
  int depth;
  // The block that follows, if it is still in memory, and else null.
  const T* next;

  // The steps that lie side by side.
  static constexpr int interleaved = is_same_type<T, bf16> ? 2 : 1;
  KILN_INLINE const T* at(u32 column) const {
    return first + column / panel_columns * step + column % panel_columns * interleaved;
  }
};

// Memory to ask for during one tile: `pace` bytes for each request.
struct Ahead {
  const char* first;
  i64 pace;
};

// One or two rows take more columns, or their few sums would wait for each other.
constexpr int wide_vectors(int rows) { return rows <= 2 ? 4 : tile_vectors; }
// For the last columns.
constexpr int narrow_vectors = tile_width < panel_columns ? tile_vectors : panel_columns / lanes;
constexpr int steps_per_round = 4;

constexpr int requests_per_round(int vectors) { return (vectors * vector_bytes + 31) / 32; }

template <int height, int vectors, class T>
__attribute__((noinline)) static void multiply_tile(Sum* sums, LeftRows a, const T* b, i64 panel_step,
                                                    int depth, Ahead ahead) {
  using Words = Lanes<u32>;
  RegisterTile<height, vectors> tile;
  Block<T> block{b, panel_step};
  const Sum* rows[height];
  KILN_UNROLL
  for (int i = 0; i < height; ++i) conceal(rows[i] = a.first + i * a.step);
  i64 done = 0;
  const auto add_step = [&](u32 p) KILN_LAMBDA {
    if constexpr (is_same_type<T, Pair>) {
      tile.each([&](int i, int j, Vector& sum) KILN_LAMBDA {
        sum = add_pair_dot(sum, Words{} + vector_at<u32>(rows[i] + done + p),
                           vector_at<Words>(block.at(j * lanes) + p * panel_columns));
      });
    } else {
      // Loading each word again is quicker than keeping it, for which there is no register.
      if constexpr (Block<T>::interleaved == 2) asm volatile("" : "+r"(block.first));
      tile.add([&](int i) KILN_LAMBDA { return (rows[i] + done)[p]; },
               [&](int j) KILN_LAMBDA { return panel_vector(block.at(j * lanes), p); });
    }
  };
  // Integers are rare, and unrolling for them would only slow the compiler.
  constexpr bool is_unrolled = Sum(0.5) != 0;
  for (; is_unrolled && depth >= steps_per_round; depth -= steps_per_round) {
    if constexpr (height > 2) {
      KILN_UNROLL
      for (int i = 0; i < requests_per_round(vectors); ++i, ahead.first += ahead.pace)
        __builtin_prefetch(ahead.first, 0, 2);
    }
    KILN_UNROLL
    for (int p = 0; p < steps_per_round; ++p) add_step(p);
    conceal(done += steps_per_round);
    conceal(block.first += steps_per_round * panel_columns);
  }
#pragma GCC unroll 1
  for (int p = 0; p < depth; ++p) add_step(p);
  tile.each([&](int i, int j, Vector sum) KILN_LAMBDA { put(sums + i * block_columns + j * lanes, sum); });
}

// Runs of memory that will be needed soon, in places that the processor does not foresee. A few are asked for
// before each tile.
struct Upcoming {
  const char* run = nullptr;
  i64 step = 0;
  int runs = 0;
  int bytes = 0;

  KILN_INLINE void fetch(int count) {
    for (; count > 0 && runs > 0; --count, --runs, run += step) {
      for (int line = 0; line < bytes; line += 64) __builtin_prefetch(run + line, 0, 2);
      __builtin_prefetch(run + bytes - 1, 0, 2);
    }
  }
};

// The rows of `sums` are `block_columns` apart.
template <class T>
__attribute__((noinline)) static void multiply_panels(Sum* sums, LeftRows a, int rows, Block<T> b,
                                                      int columns, Upcoming next_rows, Upcoming results) {
  const EvenStrips strips(rows, tile_height);
  const int padded = rounded_up(columns, narrow_vectors * lanes);
  const int tiles = strips.count * ((padded + tile_width - 1) / tile_width);
  const int next_share = (next_rows.runs + tiles - 1) / tiles;
  const int results_share = (results.runs + tiles - 1) / tiles;
  const int wide = wide_vectors(rows);
  for (int column = 0; column < padded;) {
    const int vectors = column + wide * lanes <= padded ? wide : narrow_vectors;
    const T* panel = b.at(column);
    // The strips share the fetching of the panels that come next, so that memory is never idle.
    const u32 span = (vectors * lanes + panel_columns - 1) / panel_columns;
    const int following = column + span * panel_columns;
    const bool fetches = b.next != nullptr;
    const char* soon = reinterpret_cast<const char*>(following < padded ? b.at(following) : b.next);
    // Each panel gets its own strips, as far as they go.
    const u32 turns = u32(strips.count + span - 1) / span;
    const u32 share = b.depth * panel_columns * u32(sizeof(T)) / turns;
    const u32 pace = smaller(
        64U, steps_per_round * panel_columns * u32(sizeof(T)) / (turns * requests_per_round(vectors)));
    for (u32 strip = 0, row = 0, turn = 0; strip < strips.count; row += strips.height(strip++)) {
      const Ahead ahead =
          fetches ? Ahead{soon + turn * share, pace} : Ahead{reinterpret_cast<const char*>(sums), 0};
      if (++turn == turns) turn = 0, soon += b.step * sizeof(T);
      next_rows.fetch(next_share);
      results.fetch(results_share);
      with_constant<tile_height>(strips.height(strip), [&](auto constant) KILN_LAMBDA {
        constexpr int height = decltype(constant)::value;
        const auto multiply = vectors == narrow_vectors ? multiply_tile<height, narrow_vectors, T>
                                                        : multiply_tile<height, wide_vectors(height), T>;
        multiply(sums + row * block_columns + column, {a.first + row * a.step, a.step}, panel, b.step,
                 b.depth, ahead);
      });
    }
    column += vectors * lanes;
  }
}
