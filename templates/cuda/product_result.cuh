// From a product's sums to its result.
#include "matmul.h"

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

// Each thread of a warp has summed a share of one column's terms.
KILN_INLINE void write_warp_sums(const Arguments& args, const Tile& tile, int column,
                                 const Sum (&sums)[cuda_dot_rows]) {
  KILN_UNROLL
  for (int i = 0; i < cuda_dot_rows; ++i) {
    if (i >= tile.rows) break;
    Sum sum = sums[i];
    KILN_UNROLL
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
    if (threadIdx.x % 32 == 0) write_sum(args, tile, i, column, sum);
  }
}
