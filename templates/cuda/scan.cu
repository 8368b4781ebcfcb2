// Running sums. A chunk of a row goes to a group of threads, and a chunk of a column to one thread.
#include "cuda/group_scan.cuh"
#include "scan.h"

template <class In, class Out>
KILN_INLINE void scan_rows(const Arguments& args, const In* in, Out* out) {
  const int group = int(args.group);
  const int lane = threadIdx.x & (group - 1);
  const i64 per_block = block_threads / group;
  const i64 pieces = args.outer * args.chunks;
  const i64 longest = smaller(args.chunk_length, args.length);
  for (i64 first = blockIdx.x * per_block; first < pieces; first += gridDim.x * per_block) {
    const i64 piece = first + threadIdx.x / group;
    const Chunk chunk = piece < pieces ? chunk_at(args, piece, 0) : Chunk{};
    Total carry = carry_of(args, chunk);
    // Every thread of the block takes the same steps, whatever its own chunk's length.
#pragma unroll 1
    for (i64 step = 0; step < longest; step += group * thread_items) {
      const i64 start = step + lane * thread_items;
      Total sums[thread_items];
      Total sum = 0;
      KILN_UNROLL
      for (int i = 0; i < thread_items; ++i) {
        if (start + i < chunk.length) sum = plus(sum, Total(load(in, chunk.offset + start + i)));
        sums[i] = sum;
      }
      const Scanned<Total> scanned = scan_group(sum, group, [](Total a, Total b) { return plus(a, b); });
      const Total before = plus(carry, scanned.before);
      KILN_UNROLL
      for (int i = 0; i < thread_items; ++i) {
        if (args.pass != total_chunks && start + i < chunk.length)
          store(out, chunk.offset + start + i, Value<Out>(plus(before, sums[i])));
      }
      carry = plus(carry, scanned.total);
    }
    if (args.pass == total_chunks && piece < pieces && lane == 0) args.context.t2[chunk.total] = carry;
  }
}

template <class In, class Out>
KILN_INLINE void scan_columns(const Arguments& args, const In* in, Out* out) {
  const i64 count = args.outer * args.chunks * args.inner;
  for (i64 job = i64(blockIdx.x) * block_threads + threadIdx.x; job < count;
       job += i64(gridDim.x) * block_threads) {
    const Chunk chunk = chunk_at(args, job / args.inner, job % args.inner);
    Total sum = carry_of(args, chunk);
    // The result may be the input, so the compiler cannot start a load before the last store unless it is
    // told to.
#pragma unroll 1
    for (i64 start = 0; start < chunk.length; start += thread_items) {
      const i64 offset = chunk.offset + start * args.inner;
      Total values[thread_items];
      KILN_UNROLL
      for (int i = 0; i < thread_items; ++i)
        values[i] = start + i < chunk.length ? Total(load(in, offset + i * args.inner)) : Total(0);
      KILN_UNROLL
      for (int i = 0; i < thread_items; ++i) {
        sum = plus(sum, values[i]);
        if (args.pass != total_chunks && start + i < chunk.length)
          store(out, offset + i * args.inner, Value<Out>(sum));
      }
    }
    if (args.pass == total_chunks) args.context.t2[chunk.total] = sum;
  }
}

template <class In, class Out>
KILN_INLINE void scan(const Arguments& args, const In* in, Out* out) {
  if (args.inner == 1) {
    scan_rows(args, in, out);
  } else {
    scan_columns(args, in, out);
  }
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  if (args.pass == scan_totals) {
    scan(args, args.context.t2, args.context.t2);
  } else {
    scan(args, args.context.t0, args.context.t1);
  }
}
