// Sorting. In the first pass a block sorts as many runs as fit its shared memory, with a bitonic network that
// breaks ties by position. In a later pass a thread writes a segment of a merge.
KILN_INLINE i64 bits_of(f64 x) { return __double_as_longlong(x); }

#include "sort.h"

// Sorts each `width` neighbouring items of the first `count`.
KILN_INLINE void sort_tile(Key* keys, u16* places, int count, int width) {
#pragma unroll 1
  for (int size = 2; size <= width; size *= 2) {
#pragma unroll 1
    for (int distance = size / 2; distance > 0; distance /= 2) {
      // The first step of each merge compares mirror images, so that every comparison has the same direction.
      const int to_partner = distance == size / 2 ? size - 1 : distance;
#pragma unroll 1
      for (int pair = threadIdx.x; pair < count / 2; pair += block_threads) {
        const int low = 2 * pair - (pair & (distance - 1));
        const int high = low ^ to_partner;
        const Key low_key = keys[low];
        const Key high_key = keys[high];
        const u16 low_place = places[low];
        const u16 high_place = places[high];
        if (high_key < low_key || (high_key == low_key && high_place < low_place)) {
          keys[low] = high_key;
          keys[high] = low_key;
          places[low] = high_place;
          places[high] = low_place;
        }
      }
      __syncthreads();
    }
  }
}

KILN_INLINE void sort_runs(const Arguments& args) {
  __shared__ Key keys[run_length];
  __shared__ u16 places[run_length];
  const int width = int(args.width);
  const int width_bits = __ffs(width) - 1;
  const i64 per_tile = run_length / width;
  const i64 per_row = divide_up(args.length, run_length);
  const i64 runs = args.rows * per_row;
  for (i64 first = blockIdx.x * per_tile; first < runs; first += gridDim.x * per_tile) {
    // A tile holds several whole rows, or one run of a long row.
    const i64 first_row = first / per_row;
    const i64 number = first % per_row;
    const i64 start = number * run_length;
    const int count = int(smaller(per_tile, runs - first)) * width;
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += block_threads) {
      const int place = i & (width - 1);
      const i64 row = first_row + (i >> width_bits);
      // The padding's places are the last, so it follows even the greatest key.
      keys[i] = start + place < args.length ? key_at(args, row * args.length + start + place) : greatest_key;
      places[i] = u16(place);
    }
    __syncthreads();
    sort_tile(keys, places, count, width);
    const Run run = run_at(args, run_length, first_row, number);
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += block_threads) {
      const int rank = i & (width - 1);
      if (rank < run.size)
        put(args.context, run.offset + (i >> width_bits) * args.k + rank, keys[i],
            position_at(args, first_row + (i >> width_bits), start + places[i]));
    }
    // A thread refills only the items that it has just read, so the next tile needs no barrier first.
  }
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  if (args.span == run_length) return sort_runs(args);
  const i64 jobs = merge_jobs(args, gpu_segment);
  for (i64 job = i64(blockIdx.x) * block_threads + threadIdx.x; job < jobs;
       job += i64(gridDim.x) * block_threads)
    merge_segment(args, job, gpu_segment);
}
