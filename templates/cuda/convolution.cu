// A convolution or its input's gradient, as a matrix product whose left factor is never written out: the rows
// are the pixels to compute, the columns their channels, and the depth is the taps by the channels read.
//
// With a stride, a pixel of the input's gradient meets only some of the taps, and which depends on its
// position modulo the stride: its phase. Each phase is a product of its own, so no zeros are multiplied.
#include "cuda/convolution.cuh"

// The sizes of the tensor that is read and of the one that is written.
struct Sides {
  Extent source;
  Extent result;
  // Of one group.
  i64 source_channels;
  i64 result_channels;
  // From one pixel of a phase to the next.
  Extent spacing;
};

KILN_INLINE Sides sides_of(const Arguments& args) {
  if (is_forward) return {args.input, args.output, args.in_channels, args.out_channels, {1, 1}};
  return {args.output, args.input, args.out_channels, args.in_channels, args.stride};
}

// One axis of a phase. Its pixel `i` meets `taps` of the kernel's taps; `j` counts those.
struct Walk {
  i64 taps;
  i64 first_tap;
  i64 tap_step;
  i64 origin;
  i64 per_pixel;
  i64 per_tap;

  KILN_INLINE i64 tap(i64 j) const { return first_tap + j * tap_step; }
  // Where pixel `i` reads for its first tap.
  KILN_INLINE i64 start(i64 i) const { return origin + i * per_pixel; }
};

KILN_INLINE Walk walk_of(i64 phase, i64 kernel, i64 stride, i64 padding, i64 dilation) {
  if (is_forward) return {kernel, 0, 1, -padding, stride, dilation};
  Walk walk{0, 0, 0, 0, 1, 0};
  for (i64 tap = 0; tap < kernel; ++tap) {
    const i64 reach = phase + padding - tap * dilation;
    const i64 source = reach / stride;
    if (source * stride != reach) continue;
    if (walk.taps == 0) walk = {0, tap, 0, source, 1, 0};
    if (walk.taps == 1)
      walk = {1, walk.first_tap, tap - walk.first_tap, walk.origin, 1, source - walk.origin};
    ++walk.taps;
  }
  return walk;
}

// One phase of one group.
struct Product {
  const Arguments& args;
  Sides sides;
  i64 group;
  Walk down;
  Walk across;

  KILN_INLINE Product(const Arguments& given, i64 group_index, i64 phase_y, i64 phase_x)
      : args(given),
        sides(sides_of(given)),
        group(group_index),
        down(walk_of(phase_y, given.kernel.height, given.stride.height, given.padding.height,
                     given.dilation.height)),
        across(walk_of(phase_x, given.kernel.width, given.stride.width, given.padding.width,
                       given.dilation.width)) {}

  // The group's channels of a pixel.
  KILN_INLINE const Element* source(i64 image, i64 y, i64 x) const {
    const i64 pixel = (image * sides.source.height + y) * sides.source.width + x;
    return args.context.t0 + (pixel * args.groups + group) * sides.source_channels;
  }

  KILN_INLINE Sum biased(Sum sum, i64 column) const {
    if (!args.has_bias) return sum;
    return sum + Sum(load(args.context.t3, group * sides.result_channels + column));
  }

  // `depth` is a tap's row, its column and a channel of the source.
  KILN_INLINE Sum weight(const Cursor& depth, i64 column) const {
    const i64 filter = group * args.out_channels + (is_forward ? column : depth.fast);
    const i64 tap =
        (filter * args.kernel.height + down.tap(depth.slow)) * args.kernel.width + across.tap(depth.middle);
    return Sum(load(args.context.t1, tap * args.in_channels + (is_forward ? depth.fast : column)));
  }
};

KILN_INLINE void sum_elements(const Arguments& args, const Sides& sides) {
  const i64 count =
      args.batch * sides.result.height * sides.result.width * args.groups * sides.result_channels;
  for (i64 element = first_thread(); element < count; element += all_threads()) {
    i64 image = element;
    const i64 column = take(image, sides.result_channels);
    const i64 group = take(image, args.groups);
    i64 x = take(image, sides.result.width);
    i64 y = take(image, sides.result.height);
    const i64 phase_x = take(x, sides.spacing.width);
    const i64 phase_y = take(y, sides.spacing.height);
    const Product product(args, group, phase_y, phase_x);
    Sum sum = 0;
    for (Cursor depth{}; depth.slow < product.down.taps; ++depth.slow) {
      for (depth.middle = 0; depth.middle < product.across.taps; ++depth.middle) {
        const i64 source_y = product.down.start(y) + depth.slow * product.down.per_tap;
        const i64 source_x = product.across.start(x) + depth.middle * product.across.per_tap;
        if (!is_inside(source_y, source_x, sides.source)) continue;
        const Element* const pixel = product.source(image, source_y, source_x);
        for (depth.fast = 0; depth.fast < sides.source_channels; ++depth.fast)
          sum += Sum(load(pixel, depth.fast)) * product.weight(depth, column);
      }
    }
    store(args.context.t2, element, product.biased(sum, column));
  }
}

// A row of a tile. A thread fills the left slices for the same rows whose sums it holds.
struct Row {
  i64 image;
  i64 start_y;
  i64 start_x;
  // The offset of its results, or -1 if there is no such pixel.
  i64 result;
};

KILN_INLINE Row locate_row(const Product& product, i64 row, i64 phase_y, i64 phase_x) {
  const Sides& sides = product.sides;
  const i64 across = take(row, divide_up(sides.result.width, sides.spacing.width));
  const i64 down = take(row, divide_up(sides.result.height, sides.spacing.height));
  const i64 y = phase_y + down * sides.spacing.height;
  const i64 x = phase_x + across * sides.spacing.width;
  const i64 pixel = (row * sides.result.height + y) * sides.result.width + x;
  const bool exists = row < product.args.batch && is_inside(y, x, sides.result);
  return {row, product.down.start(down), product.across.start(across),
          exists ? (pixel * product.args.groups + product.group) * sides.result_channels : -1};
}

KILN_INLINE void sum_tile(const Product& product, const Row (&rows)[per_thread], i64 first_column) {
  __shared__ Slice pixels;
  __shared__ Slice weights;
  const Sides& sides = product.sides;
  // Neighbouring threads read neighbouring weights, which lie along the depth only in the forward pass.
  const int weight_depth = is_forward ? thread_column() : thread_row();
  const int weight_column = is_forward ? thread_row() : thread_column();
  Cursor at_pixel{};
  Cursor at_weight{};
  at_pixel.advance(thread_column(), product.across.taps, sides.source_channels);
  at_weight.advance(weight_depth, product.across.taps, sides.source_channels);

  ThreadSums sums = {};
  const i64 depth = product.down.taps * product.across.taps * sides.source_channels;
  for (i64 start = 0; start < depth; start += slice_depth) {
    KILN_UNROLL
    for (int i = 0; i < per_thread; ++i) {
      const i64 y = rows[i].start_y + at_pixel.slow * product.down.per_tap;
      const i64 x = rows[i].start_x + at_pixel.middle * product.across.per_tap;
      const bool has_pixel =
          rows[i].result >= 0 && at_pixel.slow < product.down.taps && is_inside(y, x, sides.source);
      pixels[thread_column()][own_row(i)] =
          has_pixel ? Sum(load(product.source(rows[i].image, y, x), at_pixel.fast)) : Sum(0);

      const int column = weight_column + i * threads_across;
      const bool has_weight =
          at_weight.slow < product.down.taps && first_column + column < sides.result_channels;
      weights[weight_depth][column] = has_weight ? product.weight(at_weight, first_column + column) : Sum(0);
    }
    multiply_slices(sums, pixels, weights);
    at_pixel.advance(slice_depth, product.across.taps, sides.source_channels);
    at_weight.advance(slice_depth, product.across.taps, sides.source_channels);
  }

  for_each_sum([&](int i, int j) {
    const i64 column = first_column + own_column(j);
    if (rows[i].result >= 0 && column < sides.result_channels)
      store(product.args.context.t2, rows[i].result + column, product.biased(sums[i][j], column));
  });
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  const Sides sides = sides_of(args);
  if (sides.result_channels < cuda_min_tiled_channels) return sum_elements(args, sides);

  const Extent phases{smaller(sides.spacing.height, sides.result.height),
                      smaller(sides.spacing.width, sides.result.width)};
  const i64 row_tiles = divide_up(args.batch * divide_up(sides.result.height, sides.spacing.height) *
                                      divide_up(sides.result.width, sides.spacing.width),
                                  tile_size);
  const i64 column_tiles = divide_up(sides.result_channels, tile_size);
  const i64 tiles = args.groups * phases.height * phases.width * row_tiles * column_tiles;
  for (i64 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    i64 group = tile;
    const i64 first_column = take(group, column_tiles) * tile_size;
    const i64 first_row = take(group, row_tiles) * tile_size;
    const i64 phase_x = take(group, phases.width);
    const i64 phase_y = take(group, phases.height);
    const Product product(args, group, phase_y, phase_x);
    Row rows[per_thread];
    KILN_UNROLL
    for (int i = 0; i < per_thread; ++i)
      rows[i] = locate_row(product, first_row + own_row(i), phase_y, phase_x);
    sum_tile(product, rows, first_column);
  }
}
