// A convolution's weight gradient, as a matrix product: the rows are the filters, the columns the taps by the
// input's channels, and the depth is the output's pixels.
//
// That depth is long. It is split into parts, which a second launch adds in a fixed order, and each part is
// summed in blocks, so that rounding errors grow slowly.
#include "cuda/convolution.cuh"

// The pixels that one part sums over.
struct Part {
  i64 index;
  i64 begin;
  i64 end;
};

KILN_INLINE Part part_of(const Arguments& args, i64 index) {
  const i64 pixels = args.batch * args.output.height * args.output.width;
  const i64 length = divide_up(pixels, args.sharing.depth_parts);
  return {index, index * length, smaller((index + 1) * length, pixels)};
}

// The image, the row and the column.
KILN_INLINE Cursor cursor_at(const Arguments& args, i64 pixel) {
  const i64 x = take(pixel, args.output.width);
  const i64 y = take(pixel, args.output.height);
  return {pixel, y, x};
}

KILN_INLINE i64 filter_size(const Arguments& args) {
  return args.kernel.height * args.kernel.width * args.in_channels;
}

KILN_INLINE i64 weight_count(const Arguments& args) {
  return args.groups * args.out_channels * filter_size(args);
}

// Where a weight looks in the input, from a window's corner.
struct Column {
  i64 y;
  i64 x;
  i64 channel;
};

KILN_INLINE Column locate_column(const Arguments& args, i64 group, i64 column) {
  const i64 channel = take(column, args.in_channels);
  const i64 x = take(column, args.kernel.width);
  return {column * args.dilation.height - args.padding.height, x * args.dilation.width - args.padding.width,
          group * args.in_channels + channel};
}

KILN_INLINE Sum input_at(const Arguments& args, const Cursor& at, const Column& column) {
  const i64 y = at.middle * args.stride.height + column.y;
  const i64 x = at.fast * args.stride.width + column.x;
  if (!is_inside(y, x, args.input)) return 0;
  const i64 pixel = (at.slow * args.input.height + y) * args.input.width + x;
  return Sum(load(args.context.t1, pixel * args.groups * args.in_channels + column.channel));
}

// `filter` counts over all groups.
KILN_INLINE Sum gradient_at(const Arguments& args, i64 pixel, i64 filter) {
  return Sum(load(args.context.t0, pixel * args.groups * args.out_channels + filter));
}

KILN_INLINE Sum* partials(const Arguments& args, i64 part) {
  return reinterpret_cast<Sum*>(args.context.t3) + part * weight_count(args);
}

KILN_INLINE void put(const Arguments& args, const Part& part, i64 element, Sum sum) {
  if (args.sharing.depth_parts == 1) return store(args.context.t2, element, sum);
  partials(args, part.index)[element] = sum;
}

KILN_INLINE void join(const Arguments& args) {
  for (i64 element = first_thread(); element < weight_count(args); element += all_threads()) {
    Sum sum = 0;
    for (i64 part = 0; part < args.sharing.depth_parts; ++part) sum += partials(args, part)[element];
    store(args.context.t2, element, sum);
  }
}

KILN_INLINE void sum_elements(const Arguments& args) {
  const i64 count = args.sharing.depth_parts * weight_count(args);
  for (i64 index = first_thread(); index < count; index += all_threads()) {
    i64 rest = index;
    const i64 element = take(rest, weight_count(args));
    const Part part = part_of(args, rest);
    const i64 filter = element / filter_size(args);
    const Column column =
        locate_column(args, filter / args.out_channels, element - filter * filter_size(args));
    Cursor at = cursor_at(args, part.begin);
    Sum total = 0;
    for (i64 block = part.begin; block < part.end; block += cuda_sum_block) {
      Sum sum = 0;
      for (i64 pixel = block; pixel < smaller<i64>(block + cuda_sum_block, part.end); ++pixel) {
        sum += gradient_at(args, pixel, filter) * input_at(args, at, column);
        at.advance(1, args.output.height, args.output.width);
      }
      total += sum;
    }
    put(args, part, element, total);
  }
}

// Both factors are dense across the tile, so a thread fills one place of the depth, at its own columns.
KILN_INLINE void sum_tile(const Arguments& args, const Part& part, i64 group, i64 first_row,
                          i64 first_column) {
  __shared__ Slice gradients;
  __shared__ Slice inputs;
  const i64 first_filter = group * args.out_channels + first_row;
  const int rows = int(smaller<i64>(tile_size, args.out_channels - first_row));
  const int width = int(smaller<i64>(tile_size, filter_size(args) - first_column));
  Column columns[per_thread];
  KILN_UNROLL
  for (int j = 0; j < per_thread; ++j) columns[j] = locate_column(args, group, first_column + own_column(j));

  Cursor at = cursor_at(args, part.begin + thread_row());
  ThreadSums totals = {};
  for (i64 block = part.begin; block < part.end; block += cuda_sum_block) {
    ThreadSums sums = {};
    for (i64 start = block; start < smaller<i64>(block + cuda_sum_block, part.end); start += slice_depth) {
      const i64 pixel = start + thread_row();
      KILN_UNROLL
      for (int j = 0; j < per_thread; ++j) {
        const int side = own_column(j);
        gradients[thread_row()][side] =
            pixel < part.end && side < rows ? gradient_at(args, pixel, first_filter + side) : Sum(0);
        inputs[thread_row()][side] =
            pixel < part.end && side < width ? input_at(args, at, columns[j]) : Sum(0);
      }
      multiply_slices(sums, gradients, inputs);
      at.advance(slice_depth, args.output.height, args.output.width);
    }
    for_each_sum([&](int i, int j) { totals[i][j] += sums[i][j]; });
  }

  for_each_sum([&](int i, int j) {
    if (own_row(i) >= rows || own_column(j) >= width) return;
    put(args, part, (first_filter + own_row(i)) * filter_size(args) + first_column + own_column(j),
        totals[i][j]);
  });
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  static_assert(cuda_sum_block % slice_depth == 0);
  if (args.step == ConvolutionStep::join) return join(args);
  if (args.out_channels < cuda_min_tiled_channels) return sum_elements(args);

  const i64 row_tiles = divide_up(args.out_channels, tile_size);
  const i64 column_tiles = divide_up(filter_size(args), tile_size);
  const i64 tiles = args.sharing.depth_parts * args.groups * row_tiles * column_tiles;
  for (i64 tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    i64 part = tile;
    const i64 first_column = take(part, column_tiles) * tile_size;
    const i64 first_row = take(part, row_tiles) * tile_size;
    const i64 group = take(part, args.groups);
    sum_tile(args, part_of(args, part), group, first_row, first_column);
  }
}
