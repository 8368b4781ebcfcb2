// A 3x3 convolution of stride 1, or the gradient of its input, by Winograd's transform. Each square of the
// result comes from one product for each point of a transformed window, and each point is a matrix product
// over the channels, of which there are whole panels on both sides.
//
// The packed weight is [panels, points, source channels + 1, panel_columns]. The spare step keeps the points
// out of each other's cache sets.
#include "cpu/winograd.h"

KILN_INLINE i64 point_size(const Arguments& args) { return (source_channels(args) + 1) * panel_columns; }

// A task is a panel.
static void pack(const Arguments& args, i64 panel) {
  constexpr int chunk = 32;
  const i64 filter_size = 9 * args.in_channels;
  const Steps steps = args.is_input_gradient ? Steps{filter_size, 1} : Steps{1, filter_size};
  const i64 step = point_size(args);
  alignas(64) Sum taps[9][chunk * panel_columns];
  for (i64 p = 0; p < source_channels(args); p += chunk) {
    const int depth = smaller<i64>(chunk, source_channels(args) - p);
    const Element* const from = args.context.t1 + p * steps.row + panel * panel_columns * steps.column;
    for (int tap = 0; tap < 9; ++tap) {
      Sum* const to = taps[args.is_input_gradient ? 8 - tap : tap];
      copy_block({to, panel_columns, 0}, from + tap * args.in_channels, steps, depth, panel_columns);
    }
    Sum* const to = args.context.t2 + panel * points * step + p * panel_columns;
    for (int i = 0; i < depth * panel_columns; i += lanes) {
      transform<FromFilter>([&](int tap) KILN_LAMBDA { return vector_at(taps[tap] + i); },
                            [&](int point, Vector value) KILN_LAMBDA { put(to + point * step + i, value); });
    }
  }
}

// `sums` has a row for each square and point.
__attribute__((noinline)) static void write_squares(const Arguments& args, const Squares& squares, Range some,
                                                    const Sum* sums, i64 point_step, Range columns) {
  alignas(64) Sum bias[group_columns];
  alignas(64) Sum unwanted[group_columns];
  widen_bias(args, bias, columns);
  const Images<Sum> result{
      args.context.t2 + columns.start, squares.result, {}, result_channels(args), unwanted};
  const i64 width = columns.size;
  Square square = squares.at(some.start);
  for (i64 i = 0; i < some.size; ++i, sums += group_columns, squares.advance(square)) {
    Sum* pixels[square_side * square_side];
    result.locate<square_side>(pixels, square);
    for (i64 j = 0; j < width; j += lanes) {
      const auto write = [&](int pixel, Vector value) KILN_LAMBDA {
        __builtin_prefetch(pixels[pixel] + j + square_side * result.pixel_size, 1);
        put(pixels[pixel] + j, value + vector_at(bias + j));
      };
      transform<ToResult>([&](int point) KILN_LAMBDA { return vector_at(sums + point * point_step + j); },
                          write);
    }
  }
}

// The squares of one line at a time, since their pixels are not consecutive.
static void finish_squares(const Arguments& args, const Squares& squares, Range some, Range columns) {
  const Extent size = squares.result;
  for (i64 index = some.start, count; index < some.end(); index += count) {
    const Square first = squares.at(index);
    count = smaller(some.end() - index, squares.count.width - first.x);
    const i64 y = first.y * square_side;
    const i64 x = first.x * square_side;
    const i64 lines = smaller<i64>(square_side, size.height - y);
    const i64 width = smaller(count * square_side, size.width - x);
    const i64 pixel = (first.image * size.height + y) * size.width + x;
    const i64 joined = width == size.width ? lines : 1;
    for (i64 line = 0; line < lines; line += joined)
      apply_epilogue(args, {pixel + line * size.width, joined * width}, columns);
  }
}

static void run_piece(const Arguments& args, const Squares& squares, Range some, Range columns,
                      Sum* scratch) {
  const i64 channels = source_channels(args);
  const i64 windows_step = some.size * channels + panel_columns;
  const i64 sums_step = some.size * group_columns + panel_columns;
  Sum* const windows = scratch + channels;
  Sum* const sums = windows + points * windows_step;
  __builtin_memset(scratch, 0, channels * sizeof(Sum));
  transform_squares<FromWindow>(squares, some,
                                {args.context.t0, squares.source, squares.padding, channels, scratch},
                                channels, {windows, channels, panel_columns}, windows_step);

  Rows<const Sum> left;
  Rows<Sum> totals;
  for (i64 i = 0; i < some.size; ++i) {
    left.at[i] = windows + i * channels;
    totals.at[i] = sums + i * group_columns;
  }
  // The strip after the last is the next point's first.
  for (i64 i = 0; i < 2 * tile_height; ++i) {
    left.at[some.size + i] = windows + windows_step + i * channels;
    totals.at[some.size + i] = sums + sums_step + i * group_columns;
  }
  const Strips strips(some.size);
  const i64 panel_step = points * point_size(args);
  const i64 column_blocks = columns.pieces(group_columns);
  alignas(64) static constexpr Sum zeros[group_columns] = {};
  for (i64 i = 0; i < column_blocks; ++i) {
    const Range own = columns.part(i, column_blocks, panel_columns);
    const Sum* const weight = args.context.t1 + own.start / panel_columns * panel_step;
    const i64 panels = own.size / panel_columns;
    for (int point = 0; point < points; ++point) {
      const Sum* const first = weight + point * point_size(args);
      const bool wraps = own.end() == result_channels(args);
      const Sum* const next = point + 1 < points ? first + point_size(args)
                                                 : (wraps ? args.context.t1 : weight + panels * panel_step);
      Run runs[(winograd_depth + max_run - 1) / max_run];
      Product product{runs, runs, first, panel_step, own.size, zeros, point * sums_step};
      product.fetches_left = points * windows_step * sizeof(Sum) > 128 << 10;
      product.ahead = {next, panel_step, panels, channels * panel_columns};
      for (i64 p = 0; p < channels; p += winograd_depth, product.start = nullptr) {
        product.runs_end =
            add_runs(runs, point * windows_step + p, smaller<i64>(winograd_depth, channels - p));
        product.panels = first + p * panel_columns;
        if (p == 0) product.pace(strips.count * tile_height * Range{0, channels}.pieces(winograd_depth));
        multiply_strips(product, left, totals, strips, {0, strips.count});
      }
    }
    write_squares(args, squares, some, sums, sums_step, own);
    if (args.epilogue.apply != nullptr) finish_squares(args, squares, some, own);
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.step == ConvolutionStep::pack) {
    for (i64 task = begin; task < end; ++task) pack(args, task);
    return;
  }
  const Sharing& sharing = args.sharing;
  const Squares squares(args);
  const Range pieces = pieces_of(sharing, sharing.row_parts * sharing.column_parts, begin, end);
  for (i64 piece = pieces.start; piece < pieces.end(); ++piece) {
    const Range some = Range{0, squares.total(args)}.part(piece / sharing.column_parts, sharing.row_parts);
    const Range columns = Range{0, result_channels(args)}.part(piece % sharing.column_parts,
                                                               sharing.column_parts, panel_columns);
    run_piece(args, squares, some, columns, scratch_of(args, begin));
  }
}
