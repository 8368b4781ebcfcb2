// The gradient of a depthwise convolution's weight. Each task sums over some lines of the output into its
// scratch memory, as [taps, layers, bundles], and a second launch adds those up.
#include "cpu/convolution_channels.h"

// Few enough that their lines stay in the first cache from tap to tap.
constexpr int max_pixels = 32;

KILN_INLINE i64 padded_channels(const Arguments& args) {
  return Range{0, args.groups * args.out_channels}.pieces(bundle_size) * bundle_size;
}

// The pixels of a line that one layer of a column of taps meets, and the first of those taps' totals.
struct Column {
  i64 pixels;
  const Element* gradient;
  const Element* source;
  Sum* totals;
};

// In elements.
struct ColumnSteps {
  i64 gradient;
  i64 source;
  i64 source_tap;
  i64 totals_tap;
};

template <int taps, bool fetches>
KILN_INLINE void add_column(const Column& column, const ColumnSteps& steps, i64 channel, i64 bundle) {
  const Element* gradient = column.gradient + channel;
  const Element* source = column.source + channel;
  const i64 gradient_ahead = lookahead(column.pixels * steps.gradient);
  const i64 source_ahead = lookahead(column.pixels * steps.source);
  Vector sums[taps][2] = {};
  for (i64 x = column.pixels; x > 0; --x, gradient += steps.gradient, source += steps.source) {
    if constexpr (fetches) {
      __builtin_prefetch(gradient + gradient_ahead, 0, 2);
      // The lines above are still in the cache, unless the stride is large.
      KILN_UNROLL
      for (int t = taps < 2 ? 0 : taps - 2; t < taps; ++t)
        __builtin_prefetch(source + t * steps.source_tap + source_ahead, 0, 2);
    }
    KILN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Vector factor = load_half(gradient, half);
      KILN_UNROLL
      for (int t = 0; t < taps; ++t)
        sums[t][half] = fused(factor, load_half(source + t * steps.source_tap, half), sums[t][half]);
    }
  }
  Sum* totals = column.totals + bundle;
  KILN_UNROLL
  for (int t = 0; t < taps; ++t, totals += steps.totals_tap) {
    for (int half = 0; half < 2; ++half)
      put(totals + half * lanes, vector_at(totals + half * lanes) + sums[t][half]);
  }
}

// The first `fresh` columns read pixels that the others share.
template <int taps>
__attribute__((noinline)) static void add_columns(const Column* columns, int count, int fresh,
                                                  ColumnSteps steps, i64 channels) {
  for (i64 next = 0; next < channels; next += bundle_size) {
    const i64 channel = bundle_start(next, channels);
    for (int i = 0; i < fresh; ++i) add_column<taps, true>(columns[i], steps, channel, next);
    for (int i = fresh; i < count; ++i) add_column<taps, false>(columns[i], steps, channel, next);
  }
}

static void add_pixels(const Arguments& args, i64 image, const Sweep& down, i64 y, const Sweep& across,
                       Range pixels, Sum* totals) {
  constexpr int max_taps = 4;
  const i64 channels = args.groups * args.out_channels;
  const i64 layers = args.in_channels;
  const i64 pixel_size = layers * channels;
  const i64 padded = padded_channels(args);
  const i64 first_gradient = (image * down.positions + y) * across.positions + pixels.start;
  const ColumnSteps steps{channels, across.step * pixel_size, down.tap_step * across.source_size * pixel_size,
                          across.taps * layers * padded};
  const Range taps_down = down.taps_inside(y);
  for (i64 tap = taps_down.start; tap < taps_down.end(); tap += max_taps) {
    const i64 first_source = (image * down.source_size + down.source(y, tap)) * across.source_size;
    Column columns[max_depthwise_terms];
    int count = 0;
    for (i64 x = 0; x < across.taps; ++x) {
      const Range inside =
          those_inside(across.source(pixels.start, x), across.step, pixels.size, across.source_size);
      const i64 source = (first_source + across.source(pixels.start + inside.start, x)) * pixel_size;
      for (i64 layer = 0; layer < layers; ++layer, ++count) {
        columns[count] = {inside.size, args.context.t0 + (first_gradient + inside.start) * channels,
                          args.context.t1 + source + layer * channels,
                          totals + tap * steps.totals_tap + count * padded};
      }
    }
    with_constant<max_taps>(smaller<i64>(max_taps, taps_down.end() - tap), [&](auto constant) KILN_LAMBDA {
      add_columns<decltype(constant)::value>(columns, count, smaller(across.step, across.taps) * layers,
                                             steps, channels);
    });
  }
}

static void add_lines(const Arguments& args, i64 task) {
  const Sweep down = sweep_of(args, &Extent::height);
  const Sweep across = sweep_of(args, &Extent::width);
  Sum* const totals = scratch_of(args, task);
  __builtin_memset(totals, 0, args.sharing.scratch_size * sizeof(Sum));
  const Range line{0, across.positions};
  const i64 parts = line.pieces(max_pixels);
  const Range pieces = pieces_of(args.sharing, args.batch * down.positions * parts, task, task + 1);
  for (i64 piece = pieces.start; piece < pieces.end(); ++piece) {
    i64 index = piece;
    const Range pixels = line.part(take_digit(index, parts), parts);
    const i64 y = take_digit(index, down.positions);
    add_pixels(args, index, down, y, across, pixels, totals);
  }
}

static void join(const Arguments& args, i64 bundle) {
  const i64 channels = args.groups * args.out_channels;
  const i64 filter_size = args.kernel.height * args.kernel.width * args.in_channels;
  const i64 next = bundle * bundle_size;
  const i64 first = bundle_start(next, channels);
  const i64 end = smaller(next + bundle_size, channels);
  for (i64 k = 0; k < filter_size; ++k) {
    Vector sums[2] = {};
    for (i64 task = 0; task < args.sharing.tasks; ++task) {
      const Sum* const totals = scratch_of(args, task) + k * padded_channels(args) + next;
      for (int half = 0; half < 2; ++half) sums[half] += vector_at(totals + half * lanes);
    }
    Element rounded[bundle_size];
    store_bundle(rounded, sums);
    for (i64 channel = next; channel < end; ++channel)
      args.context.t2[channel * filter_size + k] = rounded[channel - first];
  }
}

// When joining, a task is a channel, and takes the bundle that it starts.
KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.step != ConvolutionStep::join) {
    for (i64 task = begin; task < end; ++task) add_lines(args, task);
    return;
  }
  for (i64 bundle = (begin + bundle_size - 1) / bundle_size; bundle * bundle_size < end; ++bundle)
    join(args, bundle);
}
