// A matrix product whose b is a quantised weight: t1 has its values and t4 its scales. The input is used as
// it is.
#include "arguments/quantised.h"
#include "cuda/product_tiles.cuh"

// A word of a column's group, and the group's scale.
struct WeightWord {
  KILN_INLINE WeightWord(const Arguments& args, i64 column, i64 group, int word) {
    const i64 block = column / quantised_panel * ((args.k + quantised_group - 1) / quantised_group) + group;
    const int lane = int(column % quantised_panel);
    bytes = reinterpret_cast<const u32*>(
        args.context.t1)[(block * quantised_words + word) * quantised_panel + lane];
    scale = load(args.context.t4, block * quantised_panel + lane);
  }
  KILN_INLINE f32 element(int byte) const { return f32(i8(bytes >> 8 * byte)) * scale; }

  u32 bytes;
  f32 scale;
};

// A slice is two of each word's bytes, so the second slice of a group finds its words in the cache.
KILN_INLINE void multiply_tile(const Arguments& args, const Tile& tile) {
  __shared__ Slice a;
  __shared__ Slice b;
  ThreadSums sums = {};
  for (i64 start = 0; start < args.k; start += slice_depth) {
    stage(a, tile.a + start * args.a.column, args.a.column, args.a.row,
          int(smaller<i64>(slice_depth, args.k - start)), tile.rows);
    const int byte = int(start % quantised_group) / quantised_words;
    KILN_UNROLL
    for (int index = 0; index < quantised_words * tile_size; index += block_threads) {
      const int word = (index + threadIdx.x) / tile_size;
      const int column = threadIdx.x % tile_size;
      const WeightWord weights(args, tile.first_column + smaller(column, tile.columns - 1),
                               start / quantised_group, word);
      b[word][column] = weights.element(byte);
      b[word + quantised_words][column] = weights.element(byte + 1);
    }
    multiply_slices(sums, a, b);
  }
  for_each_sum([&](int i, int j) { write_sum(args, tile, own_row(i), own_column(j), sums[i][j]); });
}

// For a few rows: a block reads a panel once, in order, two groups at a time.
KILN_INLINE void multiply_thin_tile(const Arguments& args, const Tile& tile) {
  constexpr int shares = block_threads / quantised_panel;
  __shared__ Sum partial[cuda_dot_rows][shares][quantised_panel];
  const int column = threadIdx.x % quantised_panel;
  const int share = threadIdx.x / quantised_panel;
  const int word = share % quantised_words;
  Sum sums[cuda_dot_rows] = {};
#pragma unroll 4
  for (i64 group = share / quantised_words; group * quantised_group < args.k;
       group += shares / quantised_words) {
    const WeightWord weights(args, tile.first_column + column, group, word);
    KILN_UNROLL
    for (int byte = 0; byte < 4; ++byte) {
      const i64 p = group * quantised_group + quantised_words * byte + word;
      KILN_UNROLL
      for (int i = 0; i < cuda_dot_rows; ++i) {
        if (i < tile.rows && p < args.k)
          sums[i] += load(tile.a, i * args.a.row + p * args.a.column) * weights.element(byte);
      }
    }
  }
  KILN_UNROLL
  for (int i = 0; i < cuda_dot_rows; ++i) partial[i][share][column] = sums[i];
  __syncthreads();
  if (share < cuda_dot_rows) {
    Sum total = 0;
    for (int other = 0; other < shares; ++other) total += partial[share][other][column];
    write_sum(args, tile, share, column, total);
  }
  __syncthreads();
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  for_each_tile(args, [&](const Tile& tile) {
    if (args.method == Method::dots) return multiply_thin_tile(args, tile);
    multiply_tile(args, tile);
  });
}
