// A running total across threads.

template <class T>
struct Scanned {
  // Of the group's earlier threads.
  T before;
  // Of the whole group.
  T total;
};

// The value of the thread at `lane` among this one's `width` neighbours. The whole warp must call it.
template <class T>
KILN_INLINE T from_lane(T value, int lane, int width) {
  return __shfl_sync(0xffffffff, value, lane & (width - 1), width);
}
KILN_INLINE Accumulator from_lane(Accumulator value, int lane, int width) {
#define X(name, Type) Type(from_lane(+value.name, lane, width)),
  return {KILN_ACCUMULATOR(X)};
#undef X
}

// Each `group` neighbouring threads, a power of two, are scanned apart. The whole block must call it.
// `add` takes the earlier value first.
template <class T, class Add>
KILN_INLINE Scanned<T> scan_group(T value, int group, Add add, T nothing = T()) {
  constexpr int warp_size = 32;
  __shared__ T of_warp[block_threads / warp_size];
  const int width = smaller(group, warp_size);
  const int lane = threadIdx.x & (width - 1);
#pragma unroll 1
  for (int distance = 1; distance < width; distance *= 2) {
    const T earlier = from_lane(value, lane - distance, width);
    if (lane >= distance) value = add(earlier, value);
  }
  const T previous = from_lane(value, lane - 1, width);
  const T last = from_lane(value, width - 1, width);
  Scanned<T> result{lane == 0 ? nothing : previous, last};
  if (group <= warp_size) return result;

  const int warp = threadIdx.x / warp_size;
  if (lane == 0) of_warp[warp] = result.total;
  __syncthreads();
  const int warps = group / warp_size;
  const int first = warp & ~(warps - 1);
  result.total = nothing;
#pragma unroll 1
  for (int other = first; other < first + warps; ++other) {
    if (other == warp) result.before = add(result.total, result.before);
    result.total = add(result.total, of_warp[other]);
  }
  __syncthreads();
  return result;
}
