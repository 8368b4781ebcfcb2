// A depthwise convolution, or the gradient of its input. Taps that fall in the padding are left out.
#include "cpu/convolution_channels.h"

constexpr int max_pixels = 6;

// A line of the result, in one phase. The steps are in elements.
struct Line {
  i64 channels;
  i64 layers;
  i64 taps_down;
  Extent source_taps;
  Extent weight_taps;
  i64 source_step;
  i64 result_step;
  const Element* bias;
};

// `source` and `weight` are those of the first pixel's first tap.
template <int pixels>
__attribute__((noinline)) static void convolve_pixels(const Line& line, const Element* source,
                                                      const Element* weight, i64 taps, Element* result) {
  const i64 step = line.source_step;
  const i64 channels = line.channels;
  // Neighbouring windows then share their pixels, which are loaded once for three taps.
  const bool slides = pixels > 1 && step == line.source_taps.width;
  const bool is_narrow = channels < bundle_size;
  Element whole[pixels][bundle_size];
  for (i64 next = 0; next < channels; next += bundle_size) {
    const i64 channel = bundle_start(next, channels);
    Vector sums[pixels][2];
    KILN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Vector start = line.bias != nullptr ? load_half(line.bias + channel, half) : Vector{};
      KILN_UNROLL
      for (int i = 0; i < pixels; ++i) sums[i][half] = start;
    }
    for (i64 layer = 0, first = channel; layer < line.layers; ++layer, first += channels) {
      for (i64 y = 0; y < line.taps_down; ++y) {
        const Element* from = source + y * line.source_taps.height + first;
        const Element* factors = weight + y * line.weight_taps.height + first;
        const i64 factor_step = line.weight_taps.width;
        const auto add = [&](auto constant) KILN_LAMBDA {
          constexpr int count = decltype(constant)::value;
          KILN_UNROLL
          for (int half = 0; half < 2; ++half) {
            Vector factor[count];
            KILN_UNROLL
            for (int t = 0; t < count; ++t) factor[t] = load_half(factors + t * factor_step, half);
            const Element* pixel = from;
            KILN_UNROLL
            for (int i = 0; i < pixels + count - 1; ++i, pixel += step) {
              conceal(pixel);
              const Vector value = load_half(pixel, half);
              KILN_UNROLL
              for (int t = 0; t < count; ++t) {
                if (i >= t && i - t < pixels) add_product(sums[i - t][half], value, factor[t]);
              }
            }
            // The registers could not hold both halves' values.
            asm volatile("" ::: "memory");
          }
          from += count * line.source_taps.width;
          factors += count * factor_step;
        };
        i64 left = taps;
        for (; slides && left >= 3; left -= 3) add(Constant<3>{});
        for (; left > 0; --left) add(Constant<1>{});
      }
    }
    Element* to = is_narrow ? whole[0] : result + channel;
    const i64 to_step = is_narrow ? bundle_size : line.result_step;
    KILN_UNROLL
    for (int i = 0; i < pixels; ++i, to += to_step) store_bundle(to, sums[i]);
  }
  if (!is_narrow) return;
#pragma GCC unroll 1
  for (int i = 0; i < pixels; ++i)
    __builtin_memcpy(result + i * line.result_step, whole[i], channels * sizeof(Element));
}

static void convolve_line(const Arguments& args, i64 image, const Sweep& down, i64 y, const Sweep& across,
                          i64 part) {
  const i64 channels = args.groups * result_channels(args);
  const i64 pixel_size = source_channels(args) * channels;
  const Range taps_down = down.taps_inside(y);
  const Line line{channels,
                  source_channels(args),
                  taps_down.size,
                  {down.tap_step * across.source_size * pixel_size, across.tap_step * pixel_size},
                  {down.weight_step * args.kernel.width * pixel_size, across.weight_step * pixel_size},
                  across.step * pixel_size,
                  across.place_step * channels,
                  args.has_bias ? args.context.t3 : nullptr};
  const i64 first_source = (image * down.source_size + down.source(y, taps_down.start)) * across.source_size;
  const i64 first_weight = down.weight(taps_down.start) * args.kernel.width;
  const i64 first_result = (image * down.result_size + down.result(y)) * across.result_size;
  const Range own = Range{0, across.positions}.part(part, args.sharing.across_parts);
  // The windows that lie wholly in the line.
  const i64 reach = across.taps == 0 ? 0 : (across.taps - 1) * across.tap_step;
  const Range inner =
      those_inside(across.source(own.start), across.step, own.size, across.source_size - reach);
  for (i64 done = 0, count; done < own.size; done += count) {
    const i64 x = own.start + done;
    const i64 left = done < inner.start ? 0 : inner.end() - done;
    // The last two calls share their pixels, so that neither has very few.
    count = left >= 2 * max_pixels ? max_pixels : (left > max_pixels ? left / 2 : (left > 0 ? left : 1));
    const Range taps = left > 0 ? Range{0, across.taps} : across.taps_inside(x);
    with_constant<max_pixels>(count, [&](auto constant) KILN_LAMBDA {
      convolve_pixels<decltype(constant)::value>(
          line, args.context.t0 + (first_source + across.source(x, taps.start)) * pixel_size,
          args.context.t1 + (first_weight + across.weight(taps.start)) * pixel_size, taps.size,
          args.context.t2 + (first_result + across.result(x)) * channels);
    });
  }
  apply_epilogue(args, {first_result + own.start, own.size}, {0, channels});
}

// A task is a part of a line of the result.
KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const i64 height = args.is_input_gradient ? args.input.height : args.output.height;
  const i64 phases = phases_of(args, &Extent::height);
  for (i64 task = begin; task < end; ++task) {
    i64 index = task;
    const i64 part = take_digit(index, args.sharing.across_parts);
    const i64 y = take_digit(index, height);
    const Sweep down = sweep_of(args, &Extent::height, y % phases);
    for (i64 x = 0; x < phases_of(args, &Extent::width); ++x)
      convolve_line(args, index, down, y / phases, sweep_of(args, &Extent::width, x), part);
  }
}
