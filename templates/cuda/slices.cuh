// A block's tile of a matrix product. Slices of the two factors pass through shared memory, and each thread
// sums four rows by four columns.
#include "sums.h"

constexpr int tile_size = cuda_tile_size;
constexpr int slice_depth = 16;
constexpr int per_thread = 4;
constexpr int threads_across = tile_size / per_thread;
static_assert(threads_across * threads_across == block_threads && threads_across == slice_depth);

// The spare column spreads a slice's rows over the banks.
using Slice = Sum[slice_depth][tile_size + 1];
using ThreadSums = Sum[per_thread][per_thread];

// The block as a square of threads. Neighbours differ in `thread_column`.
KILN_INLINE int thread_row() { return threadIdx.x / threads_across; }
KILN_INLINE int thread_column() { return threadIdx.x % threads_across; }

// The rows and columns of the tile whose sums this thread holds.
KILN_INLINE int own_row(int i) { return thread_row() + i * threads_across; }
KILN_INLINE int own_column(int j) { return thread_column() + j * threads_across; }

// Waits for the slices to be filled, and leaves them free for the next ones.
KILN_INLINE void multiply_slices(ThreadSums& sums, const Slice& a, const Slice& b) {
  __syncthreads();
#pragma unroll 4
  for (int p = 0; p < slice_depth; ++p) {
    KILN_UNROLL
    for (int i = 0; i < per_thread; ++i) {
      KILN_UNROLL
      for (int j = 0; j < per_thread; ++j) sums[i][j] += a[p][own_row(i)] * b[p][own_column(j)];
    }
  }
  __syncthreads();
}

// Calls `visit(i, j)` for each of a thread's sums.
template <class Visit>
KILN_INLINE void for_each_sum(const Visit& visit) {
  KILN_UNROLL
  for (int i = 0; i < per_thread; ++i) {
    KILN_UNROLL
    for (int j = 0; j < per_thread; ++j) visit(i, j);
  }
}
