// Batch norm on a GPU. A block has a strip of channels, and blockIdx.y is its split. A thread moves packs of
// neighbours: several channels of one position in channels-last, and otherwise several positions of one
// channel.
KILN_INLINE f32 multiply_add(f32 a, f32 b, f32 c) { return __fmaf_rn(a, b, c); }
KILN_INLINE f64 multiply_add(f64 a, f64 b, f64 c) { return __fma_rn(a, b, c); }

#include "batch_norm.h"

using Total = Partial<Real>;

// Loads that a thread starts before it waits for the first.
constexpr int batch = 4;
// The batches that it adds before they move to its total.
constexpr int run_batches = 8;

template <int width>
struct alignas(width * sizeof(Element)) Pack {
  Element items[width];
};

template <int width, class T>
KILN_INLINE Pack<width>& pack_at(T* table, i64 offset) {
  return *reinterpret_cast<Pack<width>*>(table + offset);
}

template <int width>
struct Packs {
  Pack<width> x;
  Pack<width> grad;
  Pack<width> other;

  KILN_INLINE Sample sample(int lane) const {
    return {widen(x.items[lane]), widen(grad.items[lane]), widen(other.items[lane])};
  }
};

// A thread's packs: those at first, first + step, ... below end.
template <int width>
struct Walk {
  const Arguments& args;
  // The first lane's channel, within the strip and among all.
  int column;
  i64 channel;
  // How many channels further the next lane is: 0 or 1.
  int lane_step;
  i64 first;
  i64 step;
  i64 end;

  KILN_INLINE Walk(const Arguments& arguments, i64 first_channel) : args(arguments) {
    lane_step = args.inner == 1;
    const int across = lane_step == 1 ? int(args.strip) / width : 1;
    const int shift = __ffs(across) - 1;
    column = (threadIdx.x & (across - 1)) * width;
    channel = first_channel + column;
    first = blockIdx.y * (block_threads >> shift) + (threadIdx.x >> shift);
    step = gridDim.y * (block_threads >> shift);
    end = channel >= args.channels ? 0 : lane_step == 1 ? args.outer : args.outer * (args.inner / width);
  }

  KILN_INLINE i64 offset(i64 position) const {
    if (lane_step == 1) return position * args.channels + channel;
    const i64 image = u64(position) / u64(args.inner / width);
    return (image * (args.channels - 1) + channel) * args.inner + position * width;
  }

  // Reads the batch that starts at `position`, then calls use(packs, offset) for each of its members.
  template <bool is_gathering, class Use>
  KILN_INLINE void for_batch(i64 position, Use use) const {
    const Context& context = args.context;
    Packs<width> packs[batch] = {};
    i64 offsets[batch] = {};
    KILN_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (position + i * step >= end) break;
      const i64 at = offsets[i] = offset(position + i * step);
      packs[i].x = pack_at<width>(context.KILN_INPUT, at);
      if (is_backward) {
        packs[i].grad = stores_masked && !is_gathering ? pack_at<width>(context.KILN_MASKED, at)
                                                       : pack_at<width>(context.KILN_GRAD, at);
      }
      if (reads_other && is_gathering == is_backward) packs[i].other = pack_at<width>(context.KILN_OTHER, at);
    }
    KILN_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (position + i * step >= end) break;
      use(packs[i], offsets[i]);
    }
  }
};

// Leaves each lane's total in `posted`, where those of one channel are a multiple of the strip apart.
template <int width>
KILN_INLINE void gather(const Arguments& args, i64 first_channel, Total* posted) {
  const Walk<width> walk(args, first_channel);
  Channel channels[width] = {};
  Total totals[width] = {};
  KILN_UNROLL
  for (int lane = 0; lane < width; ++lane) {
    if (walk.first < walk.end) channels[lane] = saved_channel(args, walk.channel + lane * walk.lane_step);
  }
#pragma unroll 1
  for (i64 position = walk.first; position < walk.end;) {
    Terms sums[width] = {};
    int count = 0;
#pragma unroll 1
    for (; count < run_batches * batch && position < walk.end; position += batch * walk.step) {
      walk.template for_batch<true>(position, [&](const Packs<width>& packs, i64 offset) {
        Pack<width> masked;
        KILN_UNROLL
        for (int lane = 0; lane < width; ++lane) {
          const Sample e = packs.sample(lane);
          if (!is_backward && count == 0) channels[lane].mean = e.x;
          sums[lane] = add_terms(sums[lane], e, channels[lane]);
          masked.items[lane] = narrow<Element>(masked_grad<false>(e, channels[lane]));
        }
        if (stores_masked) pack_at<width>(args.context.KILN_MASKED, offset) = masked;
        ++count;
      });
    }
    KILN_UNROLL
    for (int lane = 0; lane < width; ++lane)
      totals[lane] = merge(totals[lane],
                           summarize<Real>(count, sums[lane].first, sums[lane].second, channels[lane].mean));
  }
  KILN_UNROLL
  for (int lane = 0; lane < width; ++lane) posted[threadIdx.x * width + lane] = totals[lane];
}

template <int width>
KILN_INLINE void finish(const Arguments& args, i64 first_channel, const Channel* of_strip) {
  const Walk<width> walk(args, first_channel);
  if (walk.first >= walk.end) return;
  Channel channels[width];
  KILN_UNROLL
  for (int lane = 0; lane < width; ++lane) channels[lane] = of_strip[walk.column + lane * walk.lane_step];
#pragma unroll 1
  for (i64 position = walk.first; position < walk.end; position += batch * walk.step) {
    walk.template for_batch<false>(position, [&](const Packs<width>& packs, i64 offset) {
      Pack<width> out;
      KILN_UNROLL
      for (int lane = 0; lane < width; ++lane)
        out.items[lane] = narrow<Element>(result(packs.sample(lane), channels[lane]));
      pack_at<width>(args.context.KILN_OUTPUT, offset) = out;
    });
  }
}

// Merges `count` totals into the first `strip`. Both are powers of two, and the whole block must call it.
KILN_INLINE void merge_posted(Total* posted, int count, int strip) {
  __syncthreads();
#pragma unroll 1
  for (int half = count / 2; half >= strip; half /= 2) {
#pragma unroll 1
    for (int i = threadIdx.x; i < half; i += block_threads) posted[i] = merge(posted[i], posted[i + half]);
    __syncthreads();
  }
}

KILN_INLINE void run_strip(const Arguments& args, i64 first_channel) {
  __shared__ Total posted[block_threads * cuda_pack];
  __shared__ Channel of_strip[block_threads];
  const int strip = int(args.strip);
  const i64 channel = first_channel + (threadIdx.x & (strip - 1));
  const bool has_channel = threadIdx.x < strip && channel < args.channels;
  Total* partials = reinterpret_cast<Total*>(args.context.KILN_PARTIALS) + channel;

  int count = 0;
  if (args.gathers) {
    args.packs ? gather<cuda_pack>(args, first_channel, posted) : gather<1>(args, first_channel, posted);
    count = block_threads * (args.packs ? cuda_pack : 1);
  } else if (is_backward || args.training) {
    Total total{};
    const int shift = __ffs(strip) - 1;
    const int splits = channel < args.channels ? int(args.splits) : 0;
#pragma unroll 4
    for (int split = threadIdx.x >> shift; split < splits; split += block_threads >> shift)
      total = merge(total, partials[split * args.channels]);
    posted[threadIdx.x] = total;
    count = block_threads;
  }
  merge_posted(posted, count, strip);

  if (has_channel) {
    const Total total = count == 0 ? Total{} : posted[threadIdx.x];
    if (args.finishes) {
      of_strip[threadIdx.x] = conclude(args, channel, total, blockIdx.y == 0);
    } else {
      partials[blockIdx.y * args.channels] = total;
    }
  }
  __syncthreads();
  if (!args.finishes || !args.writes_output) return;
  args.packs ? finish<cuda_pack>(args, first_channel, of_strip) : finish<1>(args, first_channel, of_strip);
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
#pragma unroll 1
  for (i64 first = blockIdx.x * args.strip; first < args.channels; first += gridDim.x * args.strip)
    run_strip(args, first);
}
