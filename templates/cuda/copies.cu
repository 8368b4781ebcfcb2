// Several copies in one launch. The tables are whole storages, as bytes, and a block takes a part of one
// copy.
#include "arguments/copies.h"

using Arguments = WithContext<CopyArguments>;

// Loads that a thread starts together.
constexpr int batch = block_pieces / block_threads;

template <class Piece>
KILN_INLINE void copy_part(const CopyEntry& entry, u8* target, const u8* source, u32 begin, u32 end) {
  constexpr u32 step = block_threads * sizeof(Piece);
#pragma unroll 1
  for (u32 first = begin + threadIdx.x * sizeof(Piece); first < end; first += batch * step) {
    Piece pieces[batch];
    u64 places[batch];
    KILN_UNROLL
    for (int i = 0; i < batch; ++i) {
      u32 rest = first + i * step;
      if (rest >= end) continue;
      u64 from = 0;
      u32 size = entry.run;
      u32 target_stride = 1;
      u32 source_stride = 1;
      places[i] = 0;
#pragma unroll 1
      for (int d = 0; d < entry.rank; ++d) {
        const u32 position = rest % size;
        rest /= size;
        from += u64(position) * source_stride;
        places[i] += u64(position) * target_stride;
        size = entry.axes[d].size;
        target_stride = entry.axes[d].target_stride;
        source_stride = entry.axes[d].source_stride;
      }
      places[i] += u64(rest) * target_stride;
      pieces[i] = *reinterpret_cast<const Piece*>(source + from + u64(rest) * source_stride);
    }
    KILN_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (first + i * step < end) *reinterpret_cast<Piece*>(target + places[i]) = pieces[i];
    }
  }
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  int low = 0;
  for (int high = int(args.count) - 1; low < high;) {
    const int middle = (low + high) / 2;
    if (blockIdx.x < args.entries[middle].blocks_end) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  const CopyEntry& entry = args.entries[low];
  u8* const* tables = &args.context.t0;
  u8* const target = tables[entry.target_table] + entry.target_offset;
  const u8* const source = tables[entry.source_table] + entry.source_offset;
  const u32 block_bytes = block_pieces * entry.widest;
  const u32 begin = (blockIdx.x - (low == 0 ? 0 : args.entries[low - 1].blocks_end)) * block_bytes;
  const u32 end = smaller(entry.bytes, begin + block_bytes);

  const u64 misalignment = reinterpret_cast<u64>(target) | reinterpret_cast<u64>(source) | entry.widest;
  if (misalignment % 16 == 0) return copy_part<uint4>(entry, target, source, begin, end);
  if (misalignment % 8 == 0) return copy_part<u64>(entry, target, source, begin, end);
  if (misalignment % 4 == 0) return copy_part<u32>(entry, target, source, begin, end);
  if (misalignment % 2 == 0) return copy_part<u16>(entry, target, source, begin, end);
  copy_part<u8>(entry, target, source, begin, end);
}
