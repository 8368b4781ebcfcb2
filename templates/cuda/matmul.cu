// A matrix product. A block computes a tile of the result.
#include "cuda/slices.cuh"
#include "matmul.h"

// Neighbouring threads read along whichever axis is dense. What lies outside the matrix is zero.
KILN_INLINE void stage(Slice& slice, const Element* from, i64 depth_step, i64 side_step, int depth,
                       int side) {
  const bool along_depth = depth_step == 1;
  KILN_UNROLL
  for (int first = 0; first < slice_depth * tile_size; first += block_threads) {
    const int index = first + threadIdx.x;
    const int p = along_depth ? index % slice_depth : index / tile_size;
    const int i = along_depth ? index / slice_depth : index % tile_size;
    slice[p][i] = p < depth && i < side ? Sum(load(from, p * depth_step + i * side_step)) : Sum(0);
  }
}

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

  const Sum alpha = Sum(args.context.n0);
  const Sum beta = Sum(args.context.n1);
  for_each_sum([&](int i, int j) {
    const int row = own_row(i);
    const int column = own_column(j);
    if (row >= tile.rows || column >= tile.columns) return;
    Sum value = alpha * sums[i][j];
    if (beta != 0)
      value += beta * Sum(load(tile.addend, row * args.addend.row + column * args.addend.column));
    store(tile.out, row * args.n + column, value);
  });
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  i64 tiles = ((args.m + tile_size - 1) / tile_size) * ((args.n + tile_size - 1) / tile_size);
  for (i64 d = 0; d < args.batch_rank; ++d) tiles *= args.batch[d].size;
  for (i64 index = blockIdx.x; index < tiles; index += gridDim.x)
    multiply_tile(args, locate_tile(args, index, tile_size, tile_size));
}
