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

// For one or two rows, whose few sums would otherwise wait for each other.
constexpr int low_vectors = 4;
// For the last columns.
constexpr int narrow_vectors = tile_width < panel_columns ? tile_vectors : panel_columns / lanes;
constexpr int steps_per_round = 4;

constexpr int requests_per_round(int vectors) { return (vectors * vector_bytes + 31) / 32; }

template <int height, int vectors, class T>
__attribute__((noinline)) static void multiply_tile(Sum* sums, LeftRows a, const T* b, i64 panel_step,
                                                    int depth, Ahead ahead) {
  using Words = Lanes<u32>;
  RegisterTile<height, vectors> tile;
  const Block<T> block{b, panel_step};
  const Sum* strip = a.first;
  i64 offset = 0;
  const auto add_step = [&](u32 p) KILN_LAMBDA {
    const auto right = [&](int j) KILN_LAMBDA {
      return block.at(j * lanes) + offset + (p - p % block.interleaved) * panel_columns;
    };
    const auto left = [&](int i) KILN_LAMBDA { return strip[i * a.step + p]; };
    if constexpr (is_same_type<T, Pair>) {
      tile.each([&](int i, int j, Vector& sum) KILN_LAMBDA {
        sum = add_pair_dot(sum, Words{} + vector_at<u32>(strip + i * a.step + p), vector_at<Words>(right(j)));
      });
    } else if constexpr (is_same_type<T, bf16>) {
      // Loading each word again is quicker than keeping it, for which there is no register.
      asm volatile("" : "+r"(offset));
      tile.add(left, [&](int j) KILN_LAMBDA {
        const Words words = vector_at<Words>(right(j));
        return Vector(p % 2 == 0 ? words << 16 : words & 0xffff0000);
      });
    } else {
      tile.add(left, [&](int j) KILN_LAMBDA { return load_vector(right(j)); });
    }
  };
  // Integers are rare, and unrolling for them would only slow the compiler.
  constexpr bool is_unrolled = Sum(0.5) != 0;
  for (; is_unrolled && depth >= steps_per_round; depth -= steps_per_round) {
    if constexpr (height <= 2) {
      // These outrun memory, so each panel is a stream of its own.
      constexpr int round_bytes = steps_per_round * panel_columns * sizeof(T);
      KILN_UNROLL
      for (int j = 0; j < vectors * lanes; j += panel_columns) {
        const char* soon = reinterpret_cast<const char*>(block.at(j) + offset) + 1024;
        KILN_UNROLL
        for (int line = 0; line < round_bytes; line += 64) __builtin_prefetch(soon + line);
      }
    } else {
      KILN_UNROLL
      for (int i = 0; i < requests_per_round(vectors); ++i, ahead.first += ahead.pace)
        __builtin_prefetch(ahead.first, 0, 2);
    }
    KILN_UNROLL
    for (int p = 0; p < steps_per_round; ++p) add_step(p);
    strip += steps_per_round;
    offset += steps_per_round * panel_columns;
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
  const int wide = rows <= 2 ? low_vectors : tile_vectors;
  for (int column = 0; column < padded;) {
    const int vectors = column + wide * lanes <= padded ? wide : narrow_vectors;
    const T* panel = b.at(column);
    // The strips share the fetching of the panels that come next, so that memory is never idle.
    const int span = (vectors * lanes + panel_columns - 1) / panel_columns;
    const u32 share = span * b.step * sizeof(T) / u32(strips.count);
    const u32 pace = span * steps_per_round * panel_columns * u32(sizeof(T)) /
                     u32(strips.count * requests_per_round(vectors));
    Ahead ahead{reinterpret_cast<const char*>(panel + span * b.step), pace};
    for (int strip = 0, row = 0; strip < strips.count; row += strips.height(strip++), ahead.first += share) {
      next_rows.fetch(next_share);
      results.fetch(results_share);
      with_constant<tile_height>(strips.height(strip), [&](auto constant) KILN_LAMBDA {
        constexpr int height = decltype(constant)::value;
        const auto multiply = vectors == narrow_vectors ? multiply_tile<height, narrow_vectors, T>
                                                        : multiply_tile < height,
                   height <= 2 ? low_vectors : tile_vectors, T > ;
        multiply(sums + row * block_columns + column, {a.first + row * a.step, a.step}, panel, b.step,
                 b.depth, ahead);
      });
    }
    column += vectors * lanes;
  }
}
