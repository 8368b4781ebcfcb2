// A depthwise convolution, or the gradient of its input. Taps that fall in the padding are left out.
#include "cpu/convolution_channels.h"

constexpr int max_pixels = 6;

// Where a term has its two factors, from the window's corner and from the weight's start.
struct Term {
  i64 source;
  i64 weight;
};

// The terms of a window, as a flat list, since nested loops would take as long as the products.
struct Window {
  i64 channels;
  // From a position to the next, and from a tap to the next across.
  i64 source_step;
  i64 result_step;
  i64 weight_step;
  const Element* weight;
  const Element* bias;
  // Where neighbouring windows share their pixels, these are loaded once for three taps. The list starts with
  // the first of each such three, and ends with the other terms.
  int triples;
  int first_single;
  // The taps whose pixels no earlier window has read, if they are few.
  int fresh_count;
  i64 fresh[4];
  Term terms[max_depthwise_terms];
};

KILN_INLINE void list_terms(Window& window, const Arguments& args, const Sweep& down, Range taps_down,
                            const Sweep& across, Range taps_across) {
  const i64 layers = source_channels(args);
  const i64 pixel_size = layers * window.channels;
  const i64 sliding = across.step == across.tap_step ? taps_across.size / 3 * 3 : 0;
  window.triples = 0;
  window.first_single = max_depthwise_terms;
  window.fresh_count = 0;
  for (i64 y = taps_down.end() - 1; y >= taps_down.start; --y) {
    for (i64 i = 0; i < taps_across.size; i += i < sliding ? 3 : 1) {
      const i64 x = taps_across.start + i;
      Term term{(y * down.tap_step * across.source_size + x * across.tap_step) * pixel_size,
                (down.weight(y) * args.kernel.width + across.weight(x)) * pixel_size};
      if (taps_down.end() - y <= down.step && i < across.step && window.fresh_count < 4)
        window.fresh[window.fresh_count++] = term.source + lookahead(max_pixels * window.source_step);
      for (i64 layer = 0; layer < layers;
           ++layer, term.source += window.channels, term.weight += window.channels)
        window.terms[i < sliding ? window.triples++ : --window.first_single] = term;
    }
  }
}

// Addresses `step` bytes apart, in few registers: the processor adds a scaled step at no cost.
struct Evenly {
  KILN_INLINE Evenly(const Element* first, i64 bytes) {
    conceal(bytes);
    step = bytes;
    const char* third = reinterpret_cast<const char*>(first);
    KILN_UNROLL
    for (int i = 0; i < 3; ++i, third += 3 * bytes) {
      conceal(third);
      thirds[i] = third;
    }
  }
  KILN_INLINE const Element* operator[](int i) const {
    return reinterpret_cast<const Element*>(thirds[i / 3] + i % 3 * step);
  }

  i64 step;
  const char* thirds[3];
};

template <int pixels, int taps>
KILN_INLINE void add_terms(Vector (&sums)[pixels][2], Evenly source, Evenly weight) {
  KILN_UNROLL
  for (int half = 0; half < 2; ++half) {
    Vector factors[taps];
    KILN_UNROLL
    for (int t = 0; t < taps; ++t) factors[t] = load_half(weight[t], half);
    KILN_UNROLL
    for (int i = 0; i < pixels + taps - 1; ++i) {
      const Vector value = load_half(source[i], half);
      KILN_UNROLL
      for (int t = 0; t < taps; ++t) {
        if (i >= t && i - t < pixels) add_product(sums[i - t][half], value, factors[t]);
      }
    }
    // The registers could not hold both halves' values.
    asm volatile("" ::: "memory");
  }
}

// `source` is the corner of the first window.
template <int pixels>
__attribute__((noinline)) static void convolve_pixels(const Window& window, const Element* source,
                                                      Element* result) {
  const i64 channels = window.channels;
  const i64 step = window.source_step * sizeof(Element);
  const i64 weight_step = window.weight_step * sizeof(Element);
  const bool is_narrow = channels < bundle_size;
  Element whole[pixels][bundle_size];
  Element* const first_result = is_narrow ? whole[0] : result;
  const i64 result_step = is_narrow ? bundle_size : window.result_step;
  const i64 result_ahead = lookahead(max_pixels * result_step);
  const Term* const triples_end = window.terms + window.triples;
  const Term* const singles = window.terms + window.first_single;
  for (i64 next = 0; next < channels; next += bundle_size) {
    const i64 channel = bundle_start(next, channels);
    const Element* const from = source + channel;
    const Element* const weight = window.weight + channel;
#pragma GCC unroll 1
    for (int k = 0; pixels > 1 && k < window.fresh_count; ++k) {
      const Evenly soon(from + window.fresh[k], step);
      KILN_UNROLL
      for (int i = 0; i < pixels; ++i) __builtin_prefetch(soon[i]);
    }
    Vector sums[pixels][2];
    KILN_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Vector start = window.bias != nullptr ? load_half(window.bias + channel, half) : Vector{};
      KILN_UNROLL
      for (int i = 0; i < pixels; ++i) sums[i][half] = start;
    }
    for (const Term* term = window.terms; term != triples_end; ++term)
      add_terms<pixels, 3>(sums, {from + term->source, step}, {weight + term->weight, weight_step});
    for (const Term* term = singles; term != window.terms + max_depthwise_terms; ++term)
      add_terms<pixels, 1>(sums, {from + term->source, step}, {weight + term->weight, 0});
    Element* to = first_result + channel;
    KILN_UNROLL
    for (int i = 0; i < pixels; ++i, to += result_step) {
      conceal(to);
      __builtin_prefetch(to + result_ahead, 1);
      store_bundle(to, sums[i]);
    }
  }
  if (!is_narrow) return;
#pragma GCC unroll 1
  for (int i = 0; i < pixels; ++i)
    __builtin_memcpy(result + i * window.result_step, whole[i], channels * sizeof(Element));
}

static void convolve_line(const Arguments& args, i64 image, const Sweep& down, i64 y, const Sweep& across,
                          i64 part) {
  const i64 channels = args.groups * result_channels(args);
  const i64 pixel_size = source_channels(args) * channels;
  Window window;
  window.channels = channels;
  window.source_step = across.step * pixel_size;
  window.result_step = across.place_step * channels;
  window.weight_step = across.weight_step * pixel_size;
  window.weight = args.context.t1;
  window.bias = args.has_bias ? args.context.t3 : nullptr;
  const Range taps_down = down.taps_inside(y);
  const i64 first_source = (image * down.source_size + down.source(y)) * across.source_size;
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
    if (left <= 0 || done == inner.start)
      list_terms(window, args, down, taps_down, across, across.taps_inside(x));
    with_constant<max_pixels>(count, [&](auto constant) KILN_LAMBDA {
      convolve_pixels<decltype(constant)::value>(
          window, args.context.t0 + (first_source + across.source(x)) * pixel_size,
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
