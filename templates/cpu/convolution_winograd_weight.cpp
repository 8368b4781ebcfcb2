// The gradient of a 3x3 weight by Winograd's transform, run backwards: each point of a transformed filter is
// the sum, over all squares, of the transformed gradient times the transformed window.
//
// A piece has a block of filters and channels. If the depth is cut, each of its parts has a whole gradient
// after the tasks' own memory.
#include "cpu/winograd.h"

// An odd number of lines keeps the squares out of each other's cache sets.
constexpr int gradient_step = winograd_block + panel_columns;

KILN_INLINE Sum* gradient_of(const Arguments& args, i64 depth_part) {
  if (args.step == ConvolutionStep::compute) return args.context.t2;
  return scratch_of(args, args.sharing.tasks) + depth_part * args.out_channels * 9 * args.in_channels;
}

__attribute__((noinline)) static void write_filters(Sum* to, i64 in_channels, const Sum* totals,
                                                    i64 point_step, i64 filters, i64 channels) {
  for (i64 i = 0; i < filters; ++i, to += 9 * in_channels, totals += channels) {
    for (i64 c = 0; c < channels; c += lanes) {
      transform<Transposed<FromFilter>>(
          [&](int point) KILN_LAMBDA { return vector_at(totals + point * point_step + c); },
          [&](int tap, Vector value) KILN_LAMBDA { put(to + tap * in_channels + c, value); });
    }
  }
}

static void run_piece(const Arguments& args, i64 index, Sum* scratch) {
  const Sharing& sharing = args.sharing;
  const Range channels = Range{0, args.in_channels}.part(take_digit(index, sharing.column_parts),
                                                         sharing.column_parts, panel_columns);
  const Range filters = Range{0, args.out_channels}.part(take_digit(index, sharing.row_parts),
                                                         sharing.row_parts, panel_columns);
  const Squares squares(args);
  const Range own = Range{0, squares.total(args)}.part(index, sharing.depth_parts);

  const i64 panel_step = winograd_depth * panel_columns;
  const i64 windows_step = winograd_depth * channels.size + panel_columns;
  const i64 gradients_step = winograd_depth * gradient_step + panel_columns;
  const i64 totals_step = filters.size * channels.size + panel_columns;
  Sum* const windows = scratch;
  Sum* const gradients = windows + points * windows_step;
  Sum* const first_total = gradients + points * gradients_step;
  Rows<const Sum> left;
  Rows<Sum> totals;
  for (i64 i = 0; i < filters.size + 2 * tile_height; ++i) {
    left.at[i] = gradients + i;
    totals.at[i] = first_total + i * channels.size;
  }
  const Strips strips(filters.size);
  alignas(64) static constexpr Sum zeros[winograd_block] = {};

  const i64 steps = own.pieces(winograd_depth);
  for (i64 step = 0; step < steps; ++step) {
    const Range some = own.part(step, steps);
    transform_squares<FromWindow>(
        squares, some,
        {args.context.t1 + channels.start, squares.source, squares.padding, args.in_channels, zeros},
        channels.size, {windows, panel_columns, panel_step}, windows_step);
    transform_squares<Transposed<ToResult>>(
        squares, some, {args.context.t0 + filters.start, squares.result, {}, args.out_channels, zeros},
        filters.size, {gradients, gradient_step, panel_columns}, gradients_step);
    for (int point = 0; point < points; ++point) {
      Run runs[winograd_depth / max_run];
      const Sum* const panels = windows + point * windows_step;
      Product product{runs, add_runs(runs, point * gradients_step, some.size, gradient_step), panels,
                      panel_step, channels.size};
      product.start = step == 0 ? zeros : nullptr;
      product.totals_offset = point * totals_step;
      product.ahead = {gradients + (point + 1) * gradients_step, gradient_step, some.size, filters.size};
      product.pace(filters.size);
      multiply_strips<gradient_step>(product, left, totals, strips, {0, strips.count});
    }
  }
  write_filters(gradient_of(args, index) + filters.start * 9 * args.in_channels + channels.start,
                args.in_channels, first_total, totals_step, filters.size, channels.size);
}

// When joining, a task is a filter.
KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const Sharing& sharing = args.sharing;
  if (args.step == ConvolutionStep::join) {
    for (i64 i = begin * 9 * args.in_channels; i < end * 9 * args.in_channels; i += lanes) {
      Vector sum = vector_at(gradient_of(args, 0) + i);
      for (i64 part = 1; part < sharing.depth_parts; ++part) sum += vector_at(gradient_of(args, part) + i);
      put(args.context.t2 + i, sum);
    }
    return;
  }
  const Range pieces =
      pieces_of(sharing, sharing.depth_parts * sharing.row_parts * sharing.column_parts, begin, end);
  for (i64 piece = pieces.start; piece < pieces.end(); ++piece)
    run_piece(args, piece, scratch_of(args, begin));
}
