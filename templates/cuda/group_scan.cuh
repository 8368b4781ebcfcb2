// A running sum across threads.

template <class T>
struct Scanned {
  // Of the group's earlier threads.
  T before;
  // Of the whole group.
  T total;
};

// Each `group` neighbouring threads, a power of two, are scanned apart. The whole block must call it.
template <class T, class Add>
KILN_INLINE Scanned<T> scan_group(T value, int group, Add add) {
  constexpr int warp_size = 32;
  constexpr u32 whole_warp = 0xffffffff;
  __shared__ T of_warp[block_threads / warp_size];
  const int width = smaller(group, warp_size);
  const int lane = threadIdx.x & (width - 1);
#pragma unroll 1
  for (int distance = 1; distance < width; distance *= 2) {
    const T earlier = __shfl_up_sync(whole_warp, value, distance);
    if (lane >= distance) value = add(earlier, value);
  }
  const T previous = __shfl_up_sync(whole_warp, value, 1);
  Scanned<T> result{lane == 0 ? T(0) : previous, __shfl_sync(whole_warp, value, width - 1, width)};
  if (group <= warp_size) return result;

  const int warp = threadIdx.x / warp_size;
  if (lane == 0) of_warp[warp] = result.total;
  __syncthreads();
  const int warps = group / warp_size;
  const int first = warp & ~(warps - 1);
  result.total = 0;
#pragma unroll 1
  for (int other = first; other < first + warps; ++other) {
    if (other == warp) result.before = add(result.total, result.before);
    result.total = add(result.total, of_warp[other]);
  }
  __syncthreads();
  return result;
}
