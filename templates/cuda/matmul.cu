// A matrix product. A block computes a tile of the result.
#include "cuda/product_tiles.cuh"

KILN_INLINE void multiply_tile(const Arguments& args, const Tile& tile) {
  __shared__ Slice a;
  __shared__ Slice b;
  ThreadSums sums = {};
  for (i64 start = 0; start < args.k; start += slice_depth) {
    const int depth = int(smaller<i64>(slice_depth, args.k - start));
    stage(a, tile.a + start * args.a.column, args.a.column, args.a.row, depth, tile.rows);
    stage(b, tile.b + start * args.b.row, args.b.row, args.b.column, depth, tile.columns);
    multiply_slices(sums, a, b);
  }

  for_each_sum([&](int i, int j) { write_sum(args, tile, own_row(i), own_column(j), sums[i][j]); });
}

// For a few rows and a b that is dense along k: a warp reads a column of it, once.
KILN_INLINE void multiply_thin_tile(const Arguments& args, const Tile& tile) {
  const int column = threadIdx.x / 32;
  if (column >= tile.columns) return;
  const Weight* run = tile.b + column * args.b.column;
  Sum sums[cuda_dot_rows] = {};
#pragma unroll 4
  for (i64 p = threadIdx.x % 32; p < args.k; p += 32) {
    const Sum weight = Sum(load(run, p));
    KILN_UNROLL
    for (int i = 0; i < cuda_dot_rows; ++i) {
      if (i < tile.rows) sums[i] += Sum(load(tile.a, i * args.a.row + p * args.a.column)) * weight;
    }
  }
  KILN_UNROLL
  for (int i = 0; i < cuda_dot_rows; ++i) {
    if (i >= tile.rows) break;
    Sum sum = sums[i];
    KILN_UNROLL
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
    if (threadIdx.x % 32 == 0) write_sum(args, tile, i, column, sum);
  }
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  for_each_tile(args, [&](const Tile& tile) {
    if (args.method == Method::dots) return multiply_thin_tile(args, tile);
    multiply_tile(args, tile);
  });
}
