// Pooling on a GPU. A thread writes one pixel of `shared_planes` channels, and its neighbour in the warp has
// what is next in memory.
#define KILN_LANES KILN_UNROLL for (int lane = 0; lane < width; ++lane)
#define KILN_ROLLED _Pragma("unroll 1")
#define KILN_VISITOR

#include "pooling.h"

// Removes the fastest digit from `index` and returns it.
KILN_INLINE i64 take_digit(i64& index, i64 base) {
  const i64 rest = divide_down(index, base);
  const i64 digit = index - rest * base;
  index = rest;
  return digit;
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  const i64 groups = (args.channels + shared_planes - 1) / shared_planes;
  const i64 count =
      args.images * groups * deep(args).target_size() * args.down.target_size() * args.across.target_size();
  KILN_ROLLED
  for (i64 index = i64(blockIdx.x) * block_threads + threadIdx.x; index < count;
       index += i64(gridDim.x) * block_threads) {
    i64 rest = index;
    i64 group = args.is_channels_last ? take_digit(rest, groups) : 0;
    Site site;
    site.column = take_digit(rest, args.across.target_size());
    site.row = take_digit(rest, args.down.target_size());
    site.slice = has_depth ? take_digit(rest, args.deep.target_size()) : 0;
    site.image = args.is_channels_last ? rest : 0;
    if (!args.is_channels_last) group = rest;
    if (has_depth) site.slices = args.deep.reads(site.slice, args.counts_padding);
    site.rows = args.down.reads(site.row, args.counts_padding);
    site.columns = args.across.reads(site.column, args.counts_padding);

    i64 channel = group * shared_planes;
    if (channel + shared_planes <= args.channels) {
      pool<shared_planes>(args, args.is_channels_last, site, channel);
      continue;
    }
    KILN_ROLLED
    for (; channel < args.channels; ++channel) pool<1>(args, args.is_channels_last, site, channel);
  }
}
