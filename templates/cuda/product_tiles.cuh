// How a block of a matrix product finds its tiles, reads their operands and writes their sums.
#include "cuda/slices.cuh"
#include "matmul.h"

// Neighbouring threads read along whichever axis is dense. What lies outside the matrix is zero.
template <class T>
KILN_INLINE void stage(Slice& slice, const T* from, i64 depth_step, i64 side_step, int depth, int side) {
  const bool along_depth = depth_step == 1;
  KILN_UNROLL
  for (int first = 0; first < slice_depth * tile_size; first += block_threads) {
    const int index = first + threadIdx.x;
    const int p = along_depth ? index % slice_depth : index / tile_size;
    const int i = along_depth ? index / slice_depth : index % tile_size;
    slice[p][i] = p < depth && i < side ? Sum(load(from, p * depth_step + i * side_step)) : Sum(0);
  }
}

// Calls `visit` for each tile of this block.
template <class Visit>
KILN_INLINE void for_each_tile(const Arguments& args, const Visit& visit) {
  i64 tiles = ((args.m + args.tile_rows - 1) / args.tile_rows) *
              ((args.n + args.tile_columns - 1) / args.tile_columns);
  for (i64 d = 0; d < args.batch_rank; ++d) tiles *= args.batch[d].size;
  for (i64 index = blockIdx.x; index < tiles; index += gridDim.x)
    visit(locate_tile(args, index, args.tile_rows, args.tile_columns));
}

// Does nothing outside the tile.
KILN_INLINE void write_sum(const Arguments& args, const Tile& tile, int row, int column, Sum sum) {
  if (row >= tile.rows || column >= tile.columns) return;
  const Sum beta = Sum(args.context.n1);
  Sum value = Sum(args.context.n0) * sum;
  if (beta != 0) value += beta * Sum(load(tile.addend, row * args.addend.row + column * args.addend.column));
  store(tile.out, row * args.n + column, value);
}
