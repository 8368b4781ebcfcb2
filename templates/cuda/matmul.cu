// A matrix product. A block computes a tile of the result, and each of its threads four rows by four columns
// of that. Slices of a and b pass through shared memory.
#include "matmul.h"

constexpr int tile_size = cuda_tile_size;
constexpr int slice_depth = 16;
constexpr int per_thread = 4;
constexpr int threads_across = tile_size / per_thread;
static_assert(threads_across * threads_across == block_threads);

// The spare column spreads a slice's rows over the banks.
using Slice = Sum[slice_depth][tile_size + 1];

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
  const int first_row = threadIdx.x / threads_across;
  const int first_column = threadIdx.x % threads_across;
  Sum sums[per_thread][per_thread] = {};
  for (i64 start = 0; start < args.k; start += slice_depth) {
    const int depth = int(smaller<i64>(slice_depth, args.k - start));
    stage(a, tile.a + start * args.a.column, args.a.column, args.a.row, depth, tile.rows);
    stage(b, tile.b + start * args.b.row, args.b.row, args.b.column, depth, tile.columns);
    __syncthreads();
#pragma unroll 4
    for (int p = 0; p < slice_depth; ++p) {
      KILN_UNROLL
      for (int i = 0; i < per_thread; ++i) {
        KILN_UNROLL
        for (int j = 0; j < per_thread; ++j)
          sums[i][j] += a[p][first_row + i * threads_across] * b[p][first_column + j * threads_across];
      }
    }
    __syncthreads();
  }

  const Sum alpha = Sum(args.context.n0);
  const Sum beta = Sum(args.context.n1);
  KILN_UNROLL
  for (int i = 0; i < per_thread; ++i) {
    KILN_UNROLL
    for (int j = 0; j < per_thread; ++j) {
      const int row = first_row + i * threads_across;
      const int column = first_column + j * threads_across;
      if (row >= tile.rows || column >= tile.columns) continue;
      Sum value = alpha * sums[i][j];
      if (beta != 0)
        value += beta * Sum(load(tile.addend, row * args.addend.row + column * args.addend.column));
      store(tile.out, row * args.n + column, value);
    }
  }
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  i64 tiles = ((args.m + tile_size - 1) / tile_size) * ((args.n + tile_size - 1) / tile_size);
  for (i64 d = 0; d < args.batch_rank; ++d) tiles *= args.batch[d].size;
  for (i64 index = blockIdx.x; index < tiles; index += gridDim.x)
    multiply_tile(args, locate_tile<tile_size, tile_size>(args, index));
}
