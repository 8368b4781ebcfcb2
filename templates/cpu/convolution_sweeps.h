// How a window moves over an image, in a convolution and in the gradient of its input.
#include "convolution.h"

struct Range {
  i64 start;
  i64 size;

  KILN_INLINE i64 end() const { return start + size; }
  // One of `parts` nearly equal pieces, which start at multiples of `unit`.
  KILN_INLINE Range part(i64 index, i64 parts, i64 unit = 1) const {
    if (parts == 1) return *this;
    const i64 units = (size + unit - 1) / unit;
    const auto edge = [&](i64 i) {
      return smaller(size, (units / parts * i + smaller(i, units % parts)) * unit);
    };
    return {start + edge(index), edge(index + 1) - edge(index)};
  }
  // How many pieces of at most `most` it takes; an empty range is one.
  KILN_INLINE i64 pieces(i64 most) const { return size == 0 ? 1 : (size + most - 1) / most; }
};

// Takes the fastest digit off a number whose digits have different bases.
KILN_INLINE i64 take_digit(i64& number, i64 base) {
  const i64 digit = number % base;
  number /= base;
  return digit;
}

// The consecutive pieces of work that make up the tasks from `begin` to `end`.
KILN_INLINE Range pieces_of(const Sharing& sharing, i64 pieces, i64 begin, i64 end) {
  const i64 start = pieces * begin / sharing.tasks;
  return {start, pieces * end / sharing.tasks - start};
}

// Those of the `count` numbers `first + i * step` that lie in [0, size), by their `i`.
KILN_INLINE Range those_inside(i64 first, i64 step, i64 count, i64 size) {
  const i64 start = first >= 0 ? 0 : smaller(count, (step - 1 - first) / step);
  const i64 end = first + (count - 1) * step < size ? count : (size - first + step - 1) / step;
  return {start, end > start ? end - start : 0};
}

// One axis. Tap `t` of position `i` reads the source at `first + i * step + t * tap_step`, or zero outside
// it, and has the weight's tap `first_tap + t * weight_step`. The sum goes to `place + i * place_step`.
struct Sweep {
  i64 positions;
  i64 taps;
  i64 first;
  i64 step;
  i64 tap_step;
  i64 source_size;
  i64 first_tap;
  i64 weight_step;
  i64 place;
  i64 place_step;
  i64 result_size;

  KILN_INLINE i64 source(i64 position, i64 tap = 0) const { return first + position * step + tap * tap_step; }
  KILN_INLINE i64 weight(i64 tap) const { return first_tap + tap * weight_step; }
  KILN_INLINE i64 result(i64 position) const { return place + position * place_step; }
  KILN_INLINE Range taps_inside(i64 position) const {
    return those_inside(source(position), tap_step, taps, source_size);
  }
};

// Input pixels a whole number of strides apart are met by the same taps, which are evenly spaced. So each
// such phase of the input's gradient is a convolution of stride 1, with no product wasted on a gap.
KILN_INLINE i64 phases_of(const Arguments& args, i64 Extent::*axis) {
  return args.is_input_gradient ? smaller(args.stride.*axis, args.input.*axis) : 1;
}

__attribute__((noinline)) static Sweep sweep_of(const Arguments& args, i64 Extent::*axis, i64 phase = 0) {
  const i64 input = args.input.*axis;
  const i64 output = args.output.*axis;
  const i64 stride = args.stride.*axis;
  const i64 dilation = args.dilation.*axis;
  if (!args.is_input_gradient)
    return {output, args.kernel.*axis, -(args.padding.*axis), stride, dilation, input, 0, 1, 0, 1, output};
  Sweep sweep{(input - phase - 1) / stride + 1, 0, 0, 1, 1, output, 0, 0, phase, stride, input};
  // The taps go backwards, so that the pixels that they read go forwards.
  for (i64 tap = args.kernel.*axis - 1; tap >= 0; --tap) {
    const i64 reach = phase + args.padding.*axis - tap * dilation;
    if (reach % stride != 0) continue;
    if (++sweep.taps == 1) {
      sweep.first = reach / stride;
      sweep.first_tap = tap;
    } else if (sweep.taps == 2) {
      sweep.tap_step = reach / stride - sweep.first;
      sweep.weight_step = tap - sweep.first_tap;
    }
  }
  return sweep;
}

// Of one group.
KILN_INLINE i64 source_channels(const Arguments& args) {
  return args.is_input_gradient ? args.out_channels : args.in_channels;
}
KILN_INLINE i64 result_channels(const Arguments& args) {
  return args.is_input_gradient ? args.in_channels : args.out_channels;
}

// Tasks that run together share the first one's memory, which keeps it in the cache.
KILN_INLINE Sum* scratch_of(const Arguments& args, i64 task) {
  return reinterpret_cast<Sum*>(args.context.t4) + task * args.sharing.scratch_size;
}

KILN_INLINE void apply_epilogue(const Arguments& args, Range rows, Range columns) {
  if (args.epilogue.apply == nullptr || rows.size == 0 || columns.size == 0) return;
  args.epilogue.apply(args.epilogue.work, rows.start, rows.size, columns.start, columns.size);
}
