// The gradient of a convolution's weight, as a matrix product: the output's gradient, transposed, times the
// input's windows. Each block of positions is one step of the depth.
//
// Unless the result can hold its own totals, each part of the depth has a whole gradient of sums after the
// tasks' own memory, in which each stretch of a filter is padded to whole vectors.
#include "cpu/patches.h"

// The extra lines keep strips and panels out of each other's cache sets.
constexpr int strip_size = tile_height * (convolution_sum_depth + 8);
constexpr int panel_size = panel_columns * (convolution_sum_depth + 1);

// Few enough positions that their lines stay in the first cache, even if all fall in one set.
constexpr int copied_together = 8;

// How a filter lies in a row of the totals; see `Patches::stretch_length`.
struct FilterLayout {
  KILN_INLINE explicit FilterLayout(const Arguments& args)
      : length((args.dilation.width == 1 ? args.kernel.width : 1) * args.in_channels),
        padded(rounded_up(length, lanes)),
        stretches(args.kernel.height * args.kernel.width * args.in_channels / length) {}
  KILN_INLINE i64 columns() const { return stretches * padded; }

  i64 length;
  i64 padded;
  i64 stretches;
};

KILN_INLINE Sum* totals_of(const Arguments& args, i64 depth_part, i64 filter) {
  const i64 row = depth_part * args.groups * args.out_channels + filter;
  Sum* const first = args.step == ConvolutionStep::compute ? reinterpret_cast<Sum*>(args.context.t2)
                                                           : scratch_of(args, args.sharing.tasks);
  return first + row * FilterLayout(args).columns();
}

// In a strip, the rows of one position are side by side. Each copy moves whole vectors, and the next position
// overwrites the surplus.
__attribute__((noinline)) static void copy_strips(Sum* to, const Element* from, i64 step, int depth,
                                                  Strips strips, const Element* end) {
  constexpr int moved = (tile_height + lanes - 1) / lanes * lanes;
  const i64 reach = strips.start(strips.count - 1) + moved;
  for (int first = 0; first < depth; first += copied_together) {
    const int count = smaller(copied_together, depth - first);
    const bool is_safe = end - (from + (first + count - 1) * step) >= reach;
    for (int strip = 0; strip < strips.count; ++strip) {
      Sum* target = to + strip * strip_size + first * tile_height;
      const Element* source = from + first * step + strips.start(strip);
      const auto copy = [&](auto read) KILN_LAMBDA {
        for (int p = 0; p < count; ++p, target += tile_height, source += step) {
          for (int i = 0; i < moved; i += lanes) put(target + i, read(i));
        }
      };
      if (is_safe) {
        copy([&](int i) KILN_LAMBDA { return load_vector(source + i); });
      } else {
        copy([&](int i) KILN_LAMBDA { return load_some(source + i, strips.height(strip) - i); });
      }
    }
  }
}

// Joins each two positions of the strips. The surplus of a vector ends before the next two begin.
KILN_INLINE void pair_strips(Sum* strip, int count, int depth) {
  using Words = Lanes<u32, 8>;
  for (; count > 0; --count, strip += strip_size) {
    for (int p = 0; p < depth; p += 2) {
      const Words later = p + 1 < depth ? vector_at<Words>(strip + (p + 1) * tile_height) : Words{};
      put_bytes(strip + p / 2 * tile_height, paired(vector_at<Words>(strip + p * tile_height), later));
    }
  }
}

__attribute__((noinline)) static void copy_windows(Sum* to, const Patches& patches,
                                                   const FilterLayout& layout, const Rows<const Sum>& windows,
                                                   int depth, Range columns) {
  // The last panel is filled up with any vector.
  i64 offsets[block_columns / lanes];
  const int panels = columns.pieces(panel_columns);
  constexpr int per_panel = panel_columns / lanes;
  for (int j = 0; j < panels * per_panel; ++j) {
    const i64 column = smaller(columns.start + j * lanes, columns.end() - lanes);
    offsets[j] = patches.stretch_offset(column / layout.padded) + column % layout.padded;
  }
  for (int first = 0; first < depth; first += copied_together) {
    // There are rows to spare after the last.
    const Sum* const* const rows = windows.at + first;
    const i64 ahead = rows[copied_together] - rows[0];
    for (int panel = 0; panel < panels; ++panel) {
      i64 own[per_panel];
      for (int k = 0; k < per_panel; ++k) own[k] = offsets[panel * per_panel + k];
      Sum* const target = to + panel * panel_size + first * panel_columns;
      KILN_UNROLL
      for (int p = 0; p < copied_together; ++p) {
        const Sum* const row = rows[p];
        __builtin_prefetch(row + own[0] + ahead);
        for (int k = 0; k < per_panel; ++k)
          put(target + p * panel_columns + k * lanes, vector_at(row + own[k]));
      }
    }
  }
}

KILN_INLINE i64 first_position(const Arguments& args, const Block& block) {
  return (block.images.start * args.output.height + block.down.start) * args.output.width +
         block.across.start;
}

static void run_piece(const Arguments& args, i64 index, Sum* scratch) {
  const Sharing& sharing = args.sharing;
  const FilterLayout layout(args);
  const auto take = [&](i64 size, i64 parts, i64 unit) {
    return Range{0, size}.part(take_digit(index, parts), parts, unit);
  };
  const Range columns = take(layout.columns(), sharing.column_parts, 16);
  const Range rows = take(args.out_channels, sharing.row_parts, 1);
  const Range groups = take(args.groups, sharing.group_parts, 1);
  const Range blocks = Range{0, block_count(sharing)}.part(index, sharing.depth_parts);
  if (columns.size == 0) return;

  const Sweep down = sweep_of(args, &Extent::height);
  const Sweep across = sweep_of(args, &Extent::width);
  const i64 pixel_size = args.groups * args.out_channels;
  const Element* const end = args.context.t0 + args.batch * down.positions * across.positions * pixel_size;
  Sum* const panels = scratch + sharing.staged_size;
  Sum* const strips_memory = panels + block_columns / panel_columns * panel_size;
  const Strips strips(rows.size);
  Rows<const Sum> left;
  Rows<const Sum> windows;
  Rows<Sum> totals;
  Sum* const first_total = totals_of(args, index, rows.start);
  for (int strip = 0, row = 0; strip < strips.count; ++strip) {
    for (int i = 0; i < strips.height(strip); ++i, ++row) {
      left.at[row] = strips_memory + strip * strip_size + i;
      totals.at[row] = first_total + row * layout.columns();
    }
  }
  left.end_at(rows.size);
  totals.end_at(rows.size);
  alignas(64) static constexpr Sum zeros[block_columns] = {};
  const i64 column_blocks = columns.pieces(block_columns);

  for (i64 step = blocks.start; step < blocks.end(); ++step) {
    const Block block = block_of(args, down, across, step);
    const int depth = block.rows();
    const Patches patches(args, args.context.t1, down, across, block, scratch);
    patches.locate(windows);
    const Element* const gradient = args.context.t0 + first_position(args, block) * pixel_size + rows.start;
    Run runs[convolution_sum_depth / max_run];
    const bool is_paired = pairs_steps(args);
    Product product{runs, add_runs(runs, 0, is_paired ? (depth + 1) / 2 : depth, tile_height), panels,
                    panel_size};
    product.is_paired = is_paired;
    product.fetches_left = strips.count > 16;
    const i64 filters = groups.size == 1 ? rows.size : groups.size * args.out_channels;
    product.ahead = {gradient + depth * pixel_size + groups.start * args.out_channels, pixel_size, depth,
                     filters};
    for (i64 group = groups.start; group < groups.end(); ++group) {
      patches.stage(group);
      copy_strips(strips_memory, gradient + group * args.out_channels, pixel_size, depth, strips, end);
      if (is_paired) pair_strips(strips_memory, strips.count, depth);
      for (i64 i = 0; i < column_blocks; ++i) {
        const Range some = columns.part(i, column_blocks, 16);
        copy_windows(panels, patches, layout, windows, depth, some);
        for (i64 j = 0; is_paired && j < some.pieces(panel_columns); ++j)
          pair_steps(panels + j * panel_size, panels + j * panel_size, depth);
        product.columns = some.size;
        product.start = step == blocks.start ? zeros : nullptr;
        product.totals_offset = group * args.out_channels * layout.columns() + some.start;
        product.pace(rows.size * (column_blocks - i) * (groups.end() - group));
        multiply_strips<tile_height>(product, left, totals, strips, {0, strips.count});
      }
    }
  }
}

static void join(const Arguments& args, i64 filter) {
  const FilterLayout layout(args);
  Sum* const totals = totals_of(args, 0, filter);
  for (i64 part = 1; part < args.sharing.depth_parts; ++part) {
    const Sum* const other = totals_of(args, part, filter);
    for (i64 j = 0; j < layout.columns(); j += lanes)
      put(totals + j, vector_at(totals + j) + vector_at(other + j));
  }
  for (i64 i = 0; i < layout.stretches; ++i) {
    round_run(args.context.t2 + (filter * layout.stretches + i) * layout.length, totals + i * layout.padded,
              layout.length);
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.step == ConvolutionStep::join) {
    for (i64 filter = begin; filter < end; ++filter) join(args, filter);
    return;
  }
  const Sharing& sharing = args.sharing;
  const i64 count = sharing.depth_parts * sharing.group_parts * sharing.row_parts * sharing.column_parts;
  const Range pieces = pieces_of(sharing, count, begin, end);
  for (i64 piece = pieces.start; piece < pieces.end(); ++piece)
    run_piece(args, piece, scratch_of(args, begin));
}
