// Positions of elements that are not zero. A block takes a chunk, and each thread a piece of it.
#include "cuda/group_scan.cuh"
#include "nonzero.h"

constexpr int thread_items = chunk_length / block_threads;

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  for (i64 chunk = blockIdx.x; chunk < args.chunks; chunk += gridDim.x) {
    const i64 first = chunk * chunk_length + threadIdx.x * thread_items;
    u32 flags = 0;
    KILN_UNROLL
    for (int i = 0; i < thread_items; ++i) {
      if (first + i < args.length && is_set(args.context, first + i)) flags |= 1U << i;
    }
    const Scanned<int> scanned =
        scan_group<int>(__popc(flags), block_threads, [](int a, int b) { return a + b; });
    if (args.counts) {
      if (threadIdx.x == 0) args.context.t1[chunk] = scanned.total;
      continue;
    }
    const i64 end_slot = args.context.t1[chunk];
    i64 slot = first_slot(args.context, chunk) + scanned.before;
    for (; flags != 0 && slot < end_slot; flags &= flags - 1)
      args.context.t2[slot++] = first + __ffs(flags) - 1;
  }
}
