// A block finds the k-th least key of a segment a byte at a time, from the highest, by counting the values of
// that byte among the keys that still match. Each warp has a stretch of the segment, so that it can write
// what it keeps in order.
KILN_INLINE i64 bits_of(f64 x) { return __double_as_longlong(x); }

#include "cuda/group_scan.cuh"
#include "topk.h"

constexpr int warp_lanes = 32;
constexpr u32 all_lanes = 0xffffffff;
static_assert(block_threads == 256, "a thread counts one value of a byte");

// The keys that are wanted: those whose bits from `shift` up are below `prefix`, and the first `ties` of
// those whose bits equal it.
struct Choice {
  u64 prefix;
  int shift;
  int ties;
  // Whether all that equal it are wanted, so that no further byte needs to be counted.
  bool is_settled;
};

// A thread reads only the keys that it put here.
__shared__ Key cached[cuda_cached_keys];
constexpr int cached_steps = cuda_cached_keys / block_threads;

// Calls visit(i, exists, bits) in every lane for each step along the warp's stretch. The bits order as the
// key does. The first round reads the keys from the table.
template <bool is_first = false, class Visit>
KILN_INLINE void for_each_key(const Arguments& args, const Segment& segment, Visit visit) {
  const int steps = (segment.size + block_threads - 1) / block_threads;
  const int first = threadIdx.x / warp_lanes * steps * warp_lanes + threadIdx.x % warp_lanes;
#pragma unroll(is_first ? 8 : 2)
  for (int step = 0; step < (is_first ? smaller(steps, cached_steps) : steps); ++step) {
    const int i = first + step * warp_lanes;
    const int slot = step * block_threads + threadIdx.x;
    const Key key = !is_first && step < cached_steps
                        ? cached[slot]
                        : key_at(args, segment.from + smaller(i, segment.size - 1));
    if (is_first) cached[slot] = key;
    visit(i, i < segment.size, u64(key) + u64(greatest_key) + 1);
  }
}

KILN_INLINE Choice choose(const Arguments& args, const Segment& segment) {
  __shared__ int counts[block_threads];
  __shared__ Choice chosen;
  counts[threadIdx.x] = 0;
  __syncthreads();
  Choice choice{0, 8 * sizeof(Key), segment.kept, false};
#pragma unroll 1
  for (int shift = choice.shift - 8; shift >= 0; shift -= 8) {
    // With nothing counted, the choice stays.
    if (!choice.is_settled) {
      for_each_key(args, segment, [&](int, bool exists, u64 bits) {
        if (exists && bits >> shift >> 8 == choice.prefix) atomicAdd(&counts[u8(bits >> shift)], 1);
      });
    }
    __syncthreads();
    const int count = counts[threadIdx.x];
    counts[threadIdx.x] = 0;
    const int ties =
        choice.ties - scan_group(count, block_threads, [](int a, int b) { return a + b; }).before;
    if (ties > 0 && ties <= count) chosen = {choice.prefix << 8 | threadIdx.x, shift, ties, ties == count};
    __syncthreads();
    choice = chosen;
  }
  return choice;
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  const Segment segment = segment_at(args, blockIdx.x);
  for_each_key<true>(args, segment, [](int, bool, u64) {});
  const Choice choice = choose(args, segment);

  // The keys below the prefix in the high half, and those that equal it in the low one.
  i64 own = 0;
  for_each_key(args, segment, [&](int, bool exists, u64 bits) {
    if (exists)
      own += bits >> choice.shift < choice.prefix ? i64(1) << 32 : bits >> choice.shift == choice.prefix;
  });
  const i64 earlier =
      from_lane(scan_group(own, block_threads, [](i64 a, i64 b) { return a + b; }).before, 0, warp_lanes);
  int below = int(earlier >> 32);
  int tied = int(earlier);
  const u32 earlier_lanes = (1U << threadIdx.x % warp_lanes) - 1;
  for_each_key(args, segment, [&](int i, bool exists, u64 bits) {
    const bool is_below = exists && bits >> choice.shift < choice.prefix;
    const bool is_tied = exists && bits >> choice.shift == choice.prefix;
    const u32 below_lanes = __ballot_sync(all_lanes, is_below);
    const u32 tied_lanes = __ballot_sync(all_lanes, is_tied);
    const int tied_before = tied + __popc(tied_lanes & earlier_lanes);
    if (is_below || (is_tied && tied_before < choice.ties))
      keep(args, segment, below + __popc(below_lanes & earlier_lanes) + smaller(tied_before, choice.ties), i);
    below += __popc(below_lanes);
    tied += __popc(tied_lanes);
  });
}
