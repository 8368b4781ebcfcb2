// Pooling on the CPU. A task is one row of the target: of all the channels in channels-last, where the lanes
// are vectors, and otherwise of `shared_planes` of them.

// Unrolled before it is vectorised, the loop would stay scalar.
#ifdef __clang__
#define KILN_LANES KILN_INDEPENDENT for (int lane = 0; lane < width; ++lane)
#else
#define KILN_LANES KILN_INDEPENDENT _Pragma("GCC unroll 2") for (int lane = 0; lane < width; ++lane)
#endif
#define KILN_ROLLED
#define KILN_VISITOR KILN_LAMBDA

#include "pooling.h"
// After the types that it needs.
#include "cpu/keeps_loops.h"
#include "cpu/pooling_rows.h"

template <class Given>
KILN_KEEPS_LOOPS void pool_rows(const Given& given, i64 begin, i64 end) {
  // No store can change a copy, so its fields need not be read again.
  const Given args = given;
  const i64 rows = args.down.target_size();
  const i64 slices = deep(args).target_size();
  for (i64 task = begin; task < end; ++task) {
    const i64 group = task / rows / slices;
    const i64 first = args.is_channels_last ? 0 : group * shared_planes;
    const i64 last = args.is_channels_last ? args.channels : smaller(args.channels, first + shared_planes);
    Site site{args.is_channels_last ? group : 0, task / rows % slices, task % rows};
    if (has_depth) site.slices = args.deep.reads(site.slice, args.counts_padding);
    site.rows = args.down.reads(site.row, args.counts_padding);
    if constexpr (is_maximum && !is_adaptive && !is_backward) {
      if (pools_by_rows(args)) {
        for (i64 channel = first; channel < last; ++channel) pool_row(args, site, channel);
        continue;
      }
    }
    for (; site.column < args.across.target_size(); ++site.column) {
      site.columns = args.across.reads(site.column, args.counts_padding);
      i64 channel = first;
      if (args.is_channels_last) {
        for (; channel + 32 <= last; channel += 32) pool<32>(args, true, site, channel);
        for (; channel + 8 <= last; channel += 8) pool<8>(args, true, site, channel);
      } else if (last - first == shared_planes) {
        pool<shared_planes>(args, false, site, first);
        continue;
      }
      for (; channel < last; ++channel) pool<1>(args, args.is_channels_last, site, channel);
    }
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) { pool_rows(args, begin, end); }
