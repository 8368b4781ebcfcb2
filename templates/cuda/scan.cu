// A scan. A chunk of a row goes to a group of threads, and a chunk of a column to one thread.
#include "cuda/group_scan.cuh"
#include "scan.h"

template <class Items>
KILN_INLINE void scan_rows(const Arguments& args, const Items& items) {
  const int group = int(args.group);
  const int lane = threadIdx.x & (group - 1);
  const i64 per_block = block_threads / group;
  const i64 pieces = args.outer * args.chunks;
  const i64 longest = smaller(args.chunk_length, args.length);
  for (i64 first = blockIdx.x * per_block; first < pieces; first += gridDim.x * per_block) {
    const i64 piece = first + threadIdx.x / group;
    const Chunk chunk = piece < pieces ? chunk_at(args, piece, 0) : Chunk{};
    Accumulator carry = carry_of(args, chunk);
    // Every thread of the block takes the same steps, whatever its own chunk's length.
#pragma unroll 1
    for (i64 step = 0; step < longest; step += group * thread_items) {
      const i64 start = step + lane * thread_items;
      Accumulator totals[thread_items];
      Accumulator total = identity();
      KILN_UNROLL
      for (int i = 0; i < thread_items; ++i) {
        if (start + i < chunk.length)
          total = combine(total, items.get(chunk.offset + start + i, chunk.position + start + i));
        totals[i] = total;
      }
      const Scanned<Accumulator> scanned = scan_group(
          total, group, [](const Accumulator& a, const Accumulator& b) { return combine(a, b); }, identity());
      const Accumulator before = combine(carry, scanned.before);
      KILN_UNROLL
      for (int i = 0; i < thread_items; ++i) {
        if (args.pass != total_chunks && start + i < chunk.length)
          items.put(chunk.offset + start + i, chunk.position + start + i, combine(before, totals[i]));
      }
      carry = combine(carry, scanned.total);
    }
    if (args.pass == total_chunks && piece < pieces && lane == 0) totals_of(args).data[chunk.total] = carry;
  }
}

template <class Items>
KILN_INLINE void scan_columns(const Arguments& args, const Items& items) {
  const i64 count = args.outer * args.chunks * args.inner;
  for (i64 job = i64(blockIdx.x) * block_threads + threadIdx.x; job < count;
       job += i64(gridDim.x) * block_threads) {
    const Chunk chunk = chunk_at(args, job / args.inner, job % args.inner);
    Accumulator total = carry_of(args, chunk);
    // The result may be the input, so the compiler cannot start a load before the last store unless it is
    // told to.
#pragma unroll 1
    for (i64 start = 0; start < chunk.length; start += thread_items) {
      const i64 offset = chunk.offset + start * args.inner;
      const i64 position = chunk.position + start;
      Accumulator values[thread_items];
      KILN_UNROLL
      for (int i = 0; i < thread_items; ++i)
        values[i] = start + i < chunk.length ? items.get(offset + i * args.inner, position + i) : identity();
      KILN_UNROLL
      for (int i = 0; i < thread_items; ++i) {
        total = combine(total, values[i]);
        if (args.pass != total_chunks && start + i < chunk.length)
          items.put(offset + i * args.inner, position + i, total);
      }
    }
    if (args.pass == total_chunks) totals_of(args).data[chunk.total] = total;
  }
}

template <class Items>
KILN_INLINE void scan(const Arguments& args, const Items& items) {
  if (args.inner == 1) {
    scan_rows(args, items);
  } else {
    scan_columns(args, items);
  }
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  if (args.pass == scan_totals) {
    scan(args, totals_of(args));
  } else {
    scan(args, elements_of(args));
  }
}
