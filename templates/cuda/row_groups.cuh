// The threads that share a row. A block's first axis runs along memory: over a dense row's threads, or else
// over neighbouring rows. A group is a part of a warp, or spans whole warps.

constexpr int warp_size = 32;

struct Group {
  int size;
  // This thread's place in it.
  int member;
  // How far apart its threads are in the block.
  int spacing;
  // Which of the block's rows it has, and how many those are.
  int row;
  int rows;
};

KILN_INLINE Group own_group(const Arguments& args) {
  const int x = threadIdx.x, y = threadIdx.y, across = blockDim.x, down = blockDim.y;
  if (has_inner && args.inner != 1) return {down, y, across, x, across};
  return {across, x, 1, y, down};
}

__shared__ Terms posted[has_inner ? block_threads : warp_size];

// Gives all of a group's threads the combination of their values. The whole block must call it.
template <class Combine>
KILN_INLINE Terms combine_group(const Group& group, Terms value, Terms nothing, Combine combine) {
  const int span = group.size * group.spacing;
  const auto combine_warp = [&] {
    KILN_UNROLL
    for (int bit = warp_size / 2; bit > 0; bit /= 2) {
      if (bit < group.spacing || bit >= span) continue;
      value = combine(value, Terms{__shfl_xor_sync(0xffffffff, value.first, bit),
                                   __shfl_xor_sync(0xffffffff, value.second, bit)});
    }
  };
  if (group.size == 1) return value;
  combine_warp();
  if (span <= warp_size) return value;

  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int lane = thread % warp_size;
  if (lane < group.spacing) posted[thread / warp_size * group.spacing + lane] = value;
  __syncthreads();
  const int count = span / warp_size * group.spacing;
  const Terms* own = posted + (group.spacing == 1 ? group.row * count : 0);
  value = nothing;
#pragma unroll 1
  for (int i = lane; i < count; i += warp_size) value = combine(value, own[i]);
  __syncthreads();
  combine_warp();
  return value;
}
