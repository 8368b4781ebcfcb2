// The gradient of a depthwise convolution's weight. Each task sums over some lines of the output into its
// scratch memory, as [taps, layers, bundles], and a second launch adds those up.
#include "cpu/convolution_channels.h"

// Few enough that their lines stay in the first cache from tap to tap.
constexpr int max_pixels = 32;

KILN_INLINE i64 padded_channels(const Arguments& args) {
  return Range{0, args.groups * args.out_channels}.pieces(bundle_size) * bundle_size;
}

// Some pixels of a line, under one column of taps. The steps are in elements.
struct Stretch {
  i64 pixels;
  i64 gradient_step;
  i64 source_step;
  i64 source_tap_step;
  i64 totals_tap_step;
};

template <int taps>
KILN_INLINE void add_products(const Stretch& stretch, const Element* gradient, const Element* source,
                              Sum* totals) {
  Vector sums[taps][2] = {};
  for (i64 x = 0; x < stretch.pixels; ++x, gradient += stretch.gradient_step, source += stretch.source_step) {
    KILN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Vector factor = load_half(gradient, half);
      KILN_UNROLL
      for (int t = 0; t < taps; ++t)
        sums[t][half] = fused(factor, load_half(source + t * stretch.source_tap_step, half), sums[t][half]);
    }
  }
  KILN_UNROLL
  for (int t = 0; t < taps; ++t, totals += stretch.totals_tap_step) {
    for (int half = 0; half < 2; ++half)
      put(totals + half * lanes, vector_at(totals + half * lanes) + sums[t][half]);
  }
}

static void add_pixels(const Arguments& args, i64 image, const Sweep& down, i64 y, const Sweep& across,
                       Range pixels, Sum* totals) {
  const i64 channels = args.groups * args.out_channels;
  const i64 pixel_size = args.in_channels * channels;
  const i64 padded = padded_channels(args);
  const Range taps_down = down.taps_inside(y);
  const i64 first_gradient = (image * down.positions + y) * across.positions + pixels.start;
  const i64 first_source = (image * down.source_size + down.source(y, taps_down.start)) * across.source_size;
  Stretch stretch{0, channels, across.step * pixel_size, down.tap_step * across.source_size * pixel_size,
                  across.taps * args.in_channels * padded};
  for (i64 x = 0; x < across.taps; ++x) {
    const Range inside =
        those_inside(across.source(pixels.start, x), across.step, pixels.size, across.source_size);
    stretch.pixels = inside.size;
    const Element* const gradient = args.context.t0 + (first_gradient + inside.start) * channels;
    const Element* const source =
        args.context.t1 + (first_source + across.source(pixels.start + inside.start, x)) * pixel_size;
    for (i64 layer = 0; layer < args.in_channels; ++layer) {
      Sum* const to =
          totals + taps_down.start * stretch.totals_tap_step + (x * args.in_channels + layer) * padded;
      for (i64 done = 0; done < taps_down.size; done += 4) {
        with_constant<4>(smaller<i64>(4, taps_down.size - done), [&](auto constant) KILN_LAMBDA {
          for (i64 next = 0; next < channels; next += bundle_size) {
            const i64 channel = bundle_start(next, channels);
            add_products<decltype(constant)::value>(
                stretch, gradient + channel,
                source + done * stretch.source_tap_step + layer * channels + channel,
                to + done * stretch.totals_tap_step + next);
          }
        });
      }
    }
  }
}

static void add_lines(const Arguments& args, i64 task) {
  const Sweep down = sweep_of(args, &Extent::height);
  const Sweep across = sweep_of(args, &Extent::width);
  Sum* const totals = scratch_of(args, task);
  __builtin_memset(totals, 0, args.sharing.scratch_size * sizeof(Sum));
  // A line with many channels is taken in shorter parts.
  const i64 fitting = (8 << 10) / (padded_channels(args) * sizeof(Element));
  const Range line{0, across.positions};
  const i64 parts = line.pieces(fitting < 8 ? 8 : smaller<i64>(fitting, max_pixels));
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
