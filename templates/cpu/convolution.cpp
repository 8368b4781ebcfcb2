// A convolution, or the gradient of its input, as a matrix product: windows of pixels times the weight.
#include "cpu/patches.h"

// Along one axis: position `i` is written at `first + i * step`, and tap `t` is the weight's
// `first_tap + t * tap_step`.
struct Placement {
  i64 first;
  i64 step;
  i64 image_size;
  i64 first_tap;
  i64 tap_step;
};

struct Windows {
  static constexpr i64 left_rows = panel_height;
  static constexpr int left_row_step = strip_size / panel_height;
  static constexpr int left_depth_step = 1;

  const Arguments& args;
  i64 group;
  Patches patches;
  Placement down;
  Placement across;

  KILN_INLINE i64 result_channels() const { return is_forward ? args.out_channels : args.in_channels; }
  KILN_INLINE i64 filter_size() const { return args.kernel.height * args.kernel.width * args.in_channels; }
  KILN_INLINE const Element* filter(i64 out_channel) const {
    return args.context.t1 + (group * args.out_channels + out_channel) * filter_size();
  }

  KILN_INLINE Lookahead copy_left(Sum* to, Range rows, Range depth) const {
    Position at = patches.position(rows.start);
    const PatchColumn from = patches.column(depth.start);
    const Element* last = patches.data;
    for (i64 i = 0; i < rows.size; ++i, to += left_row_step, patches.advance(at)) {
      if (patches.suits_inner_rows(depth) && patches.copy_inner_row(to, at)) continue;
      patches.for_each_run(at, from, depth.size, [&](i64 done, const Element* run, i64 length) KILN_LAMBDA {
        copy_run(to + done, run, length);
        if (run != nullptr) last = run;
      });
    }
    const i64 step = patches.across.step * patches.pixel_size;
    return {last + step, step};
  }

  // A column is a filter, so the weight is transposed.
  KILN_INLINE void copy_filters(Sum* to, Range depth, Range columns) const {
    const i64 step = filter_size();
    for (i64 column = 0; column < columns.size; column += panel_width, to += panel_size) {
      const Element* from = filter(columns.start + column) + depth.start;
      const i64 width = smaller<i64>(panel_width, columns.size - column);
      i64 p = 0;
      if (is_native && width == panel_width) {
        p = depth.size / 4 * 4;
        // Filters often fall in one cache set, which could not hold a line of each.
        for (int j = 0; j < panel_width; j += 4) {
#pragma GCC unroll 4
          for (i64 q = 0; q < p; q += 4) {
            __builtin_prefetch(from + (j + 4 + q / 4 % 4) * step + q);
            transpose_quads(to + q * panel_width + j, panel_width, from + j * step + q, step);
          }
        }
      }
      for (; p < depth.size; ++p) {
        for (i64 j = 0; j < panel_width; ++j)
          to[p * panel_width + j] = j < width ? Sum(load(from, j * step + p)) : Sum(0);
      }
    }
  }

  // A row is one tap of a filter.
  KILN_INLINE void copy_taps(Sum* to, Range depth, Range columns) const {
    for (i64 p = depth.start; p < depth.end();) {
      const i64 tap = p / args.out_channels;
      const i64 y = down.first_tap + tap / patches.across.taps * down.tap_step;
      const i64 x = across.first_tap + tap % patches.across.taps * across.tap_step;
      const i64 step = filter_size();
      const Element* from = filter(p % args.out_channels) + (y * args.kernel.width + x) * args.in_channels;
      const i64 end = smaller(depth.end(), (tap + 1) * args.out_channels);
      for (; p < end; ++p, to += panel_width, from += step) {
        fetch_soon(from + 4 * step + columns.start, columns.size);
        spread_row(to, from + columns.start, columns.size);
      }
    }
  }

  KILN_INLINE void copy_right(Sum* to, Range depth, Range columns) const {
    if constexpr (is_forward) {
      copy_filters(to, depth, columns);
    } else {
      copy_taps(to, depth, columns);
    }
  }

  KILN_INLINE void locate_rows(Range rows, Element** starts) const {
    Position at = patches.position(rows.start);
    for (i64 i = 0; i < rows.size; ++i, patches.advance(at)) {
      const i64 y = at.image * down.image_size + down.first + at.y * down.step;
      const i64 pixel = y * across.image_size + across.first + at.x * across.step;
      starts[i] = args.context.t2 + (pixel * args.groups + group) * result_channels();
    }
  }

  KILN_INLINE void finish_row(Sum* totals, Range columns) const {
    if (!args.has_bias) return;
    const Element* bias = args.context.t3 + group * result_channels() + columns.start;
    KILN_INDEPENDENT
    for (i64 j = 0; j < columns.size; ++j) totals[j] += Sum(load(bias, j));
  }
};

__attribute__((noinline)) static void run(const Windows windows, i64 task) {
  const Sharing& sharing = windows.args.sharing;
  const Range rows{0, windows.args.batch * windows.patches.per_image()};
  const Range columns{0, windows.result_channels()};
  multiply<Element>(windows, rows.part(task / sharing.column_parts, sharing.row_parts),
                    columns.part(task % sharing.column_parts, sharing.column_parts, column_unit),
                    {0, windows.patches.columns()},
                    *reinterpret_cast<Buffers*>(scratch_of(windows.args, task)));
}

struct Phase {
  Sweep sweep;
  Placement placement;
};

// Input pixels a whole number of strides apart are met by the same taps, which are evenly spaced. So each
// such phase of the gradient is a convolution of stride 1, with no product wasted on a gap. Its taps go
// backwards, so that the pixels that they read go forwards.
KILN_INLINE Phase phase_of(const Arguments& args, i64 Extent::*axis, i64 phase) {
  const i64 stride = args.stride.*axis;
  const i64 dilation = args.dilation.*axis;
  Phase result{{(args.input.*axis - phase - 1) / stride + 1, 0, 0, 1, 1, args.output.*axis},
               {phase, stride, args.input.*axis, 0, 0}};
  for (i64 tap = args.kernel.*axis - 1; tap >= 0; --tap) {
    const i64 reach = phase + args.padding.*axis - tap * dilation;
    if (reach % stride != 0) continue;
    if (++result.sweep.taps == 1) {
      result.sweep.first = reach / stride;
      result.placement.first_tap = tap;
    } else if (result.sweep.taps == 2) {
      result.sweep.tap_step = reach / stride - result.sweep.first;
      result.placement.tap_step = tap - result.placement.first_tap;
    }
  }
  return result;
}

KILN_INLINE void run_group(const Arguments& args, i64 group, i64 task) {
  if constexpr (is_forward) {
    return run({args,
                group,
                input_patches(args, args.context.t0, group),
                {0, 1, args.output.height, 0, 1},
                {0, 1, args.output.width, 0, 1}},
               task);
  }
  for (i64 y = 0; y < smaller(args.stride.height, args.input.height); ++y) {
    const Phase down = phase_of(args, &Extent::height, y);
    for (i64 x = 0; x < smaller(args.stride.width, args.input.width); ++x) {
      const Phase across = phase_of(args, &Extent::width, x);
      const Patches patches{args.context.t0 + group * args.out_channels, args.out_channels,
                            args.groups * args.out_channels, down.sweep, across.sweep};
      run({args, group, patches, down.placement, across.placement}, task);
    }
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  for (i64 task = begin; task < end; ++task) {
    for (i64 group = 0; group < args.groups; ++group) run_group(args, group, task);
  }
}
