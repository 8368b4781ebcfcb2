// Batch norm on the CPU. Both phases stream through memory in its order. Terms are added in the element's
// precision for a short run, and runs are merged in double.
#include "batch_norm.h"
// The generator defines this only for operands, and these tensors are tables.
#define KILN_HAS_F16
#include "cpu/halves.h"

using Total = Partial<f64>;

// The terms that a lane adds before they move to a total.
constexpr i64 run_steps = 64;
// Along a plane, enough lanes to hide the latency of an addition.
constexpr int lane_count = 32;

struct Task {
  i64 first_channel;
  i64 channels;
  // The split's positions, among a channel's outer * inner.
  i64 begin;
  i64 end;
};

// One array for each field, so that a loop over the channels vectorises.
struct ChannelLanes {
  // The padding keeps the arrays from lying a multiple of 4 KiB apart, where loads wait for unrelated stores.
  using Array = Real[cpu_strip + 64];

  alignas(64) Array mean;
  Array scale;
  Array bias;
  Array grad_mean;
  Array slope;

  KILN_INLINE Channel get(i64 c) const { return {mean[c], scale[c], bias[c], grad_mean[c], slope[c]}; }
  KILN_INLINE void set(i64 c, const Channel& channel) {
    mean[c] = channel.mean;
    scale[c] = channel.scale;
    bias[c] = channel.bias;
    grad_mean[c] = channel.grad_mean;
    slope[c] = channel.slope;
  }
};

constexpr i64 longest_piece = run_steps / 2 * lane_count;
static_assert(cpu_strip <= longest_piece);

// A dense stretch of each tensor. Call `fetch`, then `gather` or `finish` for each element, and then `flush`.
template <bool finishes>
class Piece {
 public:
  KILN_INLINE void fetch(const Context& context, i64 start, i64 length) {
    x_.fetch(elements(context.KILN_INPUT), start, length);
    if (is_backward) grad_.fetch(grads(context), start, length);
    if (has_other) other_.fetch(elements(context.KILN_OTHER), start, length);
  }

  KILN_INLINE Terms gather(const Context& context, i64 start, i64 i, Terms sums, const Channel& channel) {
    const Sample e = sample(context, start + i, i);
    if (stores_masked) written_.put(written(context), start + i, i, masked_grad<false>(e, channel));
    return add_terms(sums, e, channel);
  }

  KILN_INLINE void finish(const Context& context, i64 start, i64 i, const Channel& channel) {
    written_.put(written(context), start + i, i, result(sample(context, start + i, i), channel));
  }

  KILN_INLINE void flush(const Context& context, i64 start, i64 length) const {
    if (finishes || stores_masked) written_.flush(written(context), start, length);
  }

 private:
  static constexpr bool has_other = finishes ? !is_backward && has_residual : stores_masked;

  // A table that is not touched may have another type.
  KILN_INLINE static Element* elements(const void* table) { return (Element*)table; }
  KILN_INLINE static Element* grads(const Context& context) {
    return finishes && stores_masked ? elements(context.KILN_MASKED) : elements(context.KILN_GRAD);
  }
  KILN_INLINE static Element* written(const Context& context) {
    return finishes ? elements(context.KILN_OUTPUT) : elements(context.KILN_MASKED);
  }

  KILN_INLINE Sample sample(const Context& context, i64 offset, i64 i) const {
    return {x_.get(elements(context.KILN_INPUT), offset, i),
            is_backward ? grad_.get(grads(context), offset, i) : 0,
            has_other ? other_.get(elements(context.KILN_OTHER), offset, i) : 0};
  }

  HalfBlock<Element, true, longest_piece> x_, grad_, other_, written_;
};

// Channels-last: a lane is a channel.
static void gather_rows(const Arguments& args, const Task task, Total* totals) {
  const Context context = args.context;
  const i64 width = args.channels;
  ChannelLanes lanes;
  alignas(64) ChannelLanes::Array firsts;
  alignas(64) ChannelLanes::Array seconds;
  for (i64 c = 0; c < task.channels; ++c) lanes.set(c, saved_channel(args, task.first_channel + c));
  for (i64 row = task.begin; row < task.end;) {
    const i64 count = smaller(run_steps, task.end - row);
    for (i64 c = 0; c < task.channels; ++c) {
      if (!is_backward) lanes.mean[c] = load(context.KILN_INPUT, row * width + task.first_channel + c);
      firsts[c] = seconds[c] = 0;
    }
    for (const i64 end = row + count; row < end; ++row) {
      const i64 start = row * width + task.first_channel;
      Piece<false> piece;
      piece.fetch(context, start, task.channels);
      KILN_INDEPENDENT
      for (i64 c = 0; c < task.channels; ++c) {
        const Terms sums = piece.gather(context, start, c, {firsts[c], seconds[c]}, lanes.get(c));
        firsts[c] = sums.first;
        seconds[c] = sums.second;
      }
      piece.flush(context, start, task.channels);
    }
    // All the channels have one count, which takes the divisions out of the loop.
    const f64 before = row - count - task.begin;
    for (i64 c = 0; c < task.channels; ++c) {
      totals[c] = merge<f64>({before, totals[c].first, totals[c].second, totals[c].base},
                             summarize<f64>(count, firsts[c], seconds[c], lanes.mean[c]));
    }
  }
}

static void finish_rows(const Arguments& args, const Task task, const ChannelLanes& lanes) {
  const Context context = args.context;
  for (i64 row = task.begin; row < task.end; ++row) {
    const i64 start = row * args.channels + task.first_channel;
    Piece<true> piece;
    piece.fetch(context, start, task.channels);
    KILN_INDEPENDENT
    for (i64 c = 0; c < task.channels; ++c) piece.finish(context, start, c, lanes.get(c));
    piece.flush(context, start, task.channels);
  }
}

// Calls visit(offset, length) for the task's dense pieces of one channel, cut to `longest`.
template <class Visit>
KILN_INLINE void for_each_piece(const Arguments& args, const Task& task, i64 longest, Visit visit) {
  if (task.begin == task.end) return;
  i64 plane = task.begin / args.inner * args.channels + task.first_channel;
  i64 skipped = task.begin % args.inner;
  for (i64 left = task.end - task.begin; left > 0;) {
    const i64 length = smaller(smaller(left, longest), args.inner - skipped);
    visit(plane * args.inner + skipped, length);
    left -= length;
    skipped += length;
    if (skipped < args.inner) continue;
    skipped = 0;
    plane += args.channels;
  }
}

// Channels-first: a task has one channel.
static Total gather_planes(const Arguments& args, const Task task) {
  const Context context = args.context;
  Channel channel = saved_channel(args, task.first_channel);
  Total total{};
  alignas(64) Real firsts[lane_count] = {};
  alignas(64) Real seconds[lane_count] = {};
  i64 count = 0;
  i64 steps = 0;
  const auto end_run = [&]() KILN_LAMBDA {
    f64 first = 0;
    f64 second = 0;
    for (int lane = 0; lane < lane_count; ++lane) {
      first += firsts[lane];
      second += seconds[lane];
      firsts[lane] = seconds[lane] = 0;
    }
    total = merge(total, summarize<f64>(count, first, second, channel.mean));
    count = steps = 0;
  };
  for_each_piece(args, task, longest_piece, [&](i64 start, i64 length) KILN_LAMBDA {
    if (!is_backward && count == 0) channel.mean = load(context.KILN_INPUT, start + length / 2);
    Piece<false> piece;
    piece.fetch(context, start, length);
    const auto add = [&](i64 i, i64 lane) KILN_LAMBDA {
      const Terms sums = piece.gather(context, start, i + lane, {firsts[lane], seconds[lane]}, channel);
      firsts[lane] = sums.first;
      seconds[lane] = sums.second;
    };
    i64 i = 0;
    for (; i + lane_count <= length; i += lane_count) {
      KILN_INDEPENDENT
      for (int lane = 0; lane < lane_count; ++lane) add(i, lane);
    }
    KILN_INDEPENDENT
    for (i64 lane = 0; lane < length - i; ++lane) add(i, lane);
    piece.flush(context, start, length);
    count += length;
    steps += (length + lane_count - 1) / lane_count;
    if (steps >= run_steps / 2) end_run();
  });
  if (count != 0) end_run();
  return total;
}

static void finish_planes(const Arguments& args, const Task task, const Channel channel) {
  const Context context = args.context;
  for_each_piece(args, task, longest_piece, [&](i64 start, i64 length) KILN_LAMBDA {
    Piece<true> piece;
    piece.fetch(context, start, length);
    KILN_INDEPENDENT
    for (i64 i = 0; i < length; ++i) piece.finish(context, start, i, channel);
    piece.flush(context, start, length);
  });
}

static void run_task(const Arguments& args, const Task& task, i64 split) {
  Total* partials = reinterpret_cast<Total*>(args.context.KILN_PARTIALS) + task.first_channel;
  Total own[cpu_strip];
  Total* totals = args.finishes ? own : partials + split * args.channels;
  for (i64 c = 0; c < task.channels; ++c) totals[c] = {};
  if (args.gathers && args.inner == 1) gather_rows(args, task, totals);
  if (args.gathers && args.inner != 1) totals[0] = gather_planes(args, task);
  if (!args.finishes) return;

  const bool merges = !args.gathers && (is_backward || args.training);
  for (i64 other = 0; merges && other < args.splits; ++other) {
    for (i64 c = 0; c < task.channels; ++c) totals[c] = merge(totals[c], partials[other * args.channels + c]);
  }
  ChannelLanes lanes;
  for (i64 c = 0; c < task.channels; ++c)
    lanes.set(c, conclude(args, task.first_channel + c, totals[c], split == 0));
  if (!args.writes_output) return;
  args.inner == 1 ? finish_rows(args, task, lanes) : finish_planes(args, task, lanes.get(0));
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const i64 strips = (args.channels + args.strip - 1) / args.strip;
  const i64 positions = args.outer * args.inner;
  const i64 share = (positions + args.splits - 1) / args.splits;
  for (i64 task = begin; task < end; ++task) {
    const i64 split = task / strips;
    const i64 first = task % strips * args.strip;
    run_task(args,
             {first, smaller(args.strip, args.channels - first), smaller(positions, split * share),
              smaller(positions, (split + 1) * share)},
             split);
  }
}
