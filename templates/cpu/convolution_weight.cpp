// The gradient of a convolution's weight, as a matrix product: the output's gradient, transposed, times the
// input's windows. The sums run over all pixels, so tasks may share those out, and are then joined.
#include "cpu/patches.h"

template <class Result>
struct Filters {
  static constexpr i64 left_rows = max_left_rows;
  static constexpr int left_row_step = 1;
  static constexpr int left_depth_step = panel_height;

  // These two start at the group's first output channel.
  const Element* gradient;
  Result* result;
  i64 pixel_size;
  Patches patches;

  KILN_INLINE Lookahead copy_left(Sum* to, Range rows, Range depth) const {
    // Moving eight is one instruction, and the next pixel overwrites the surplus.
    using Eight = Sum __attribute__((vector_size(8 * sizeof(Sum))));
    const Strips strips(rows.size);
    int starts[left_rows / panel_height];
    for (int strip = 0; strip < left_rows / panel_height; ++strip)
      starts[strip] = strip * strips.low + smaller(strip, strips.tall);
    const Element* const end = gradient + (depth.end() - 1) * pixel_size + rows.end();
    for (i64 p = 0; p < depth.size; ++p, to += left_depth_step) {
      const Element* from = gradient + (depth.start + p) * pixel_size + rows.start;
      fetch_soon(from + 16 * pixel_size, left_rows);
      if (is_native && end - from >= rows.size + 8) {
        KILN_UNROLL
        for (int strip = 0; strip < left_rows / panel_height; ++strip) {
          if (strip < strips.count) put(to + strip * strip_size, vector_at<Eight>(from + starts[strip]));
        }
        continue;
      }
      for (int strip = 0; strip < strips.count; from += strips.height(strip++)) {
        for (int i = 0; i < strips.height(strip); ++i) to[strip * strip_size + i] = Sum(load(from, i));
      }
    }
    return {gradient, 0};
  }

  KILN_INLINE void copy_right(Sum* to, Range depth, Range columns) const {
    Position at = patches.position(depth.start);
    const PatchColumn from = patches.column(columns.start);
    alignas(64) Sum row[block_columns + lanes];
    for (i64 p = 0; p < depth.size; ++p, to += panel_width, patches.advance(at)) {
      if (patches.suits_inner_rows(columns) && patches.copy_inner_row(row, at)) {
        spread_row(to, row, columns.size);
        continue;
      }
      const Element* whole = nullptr;
      patches.for_each_run(at, from, columns.size, [&](i64 done, const Element* run, i64 length) KILN_LAMBDA {
        if (run != nullptr && length == columns.size) {
          whole = run;
        } else {
          copy_run(row + done, run, length);
        }
      });
      if (whole != nullptr) {
        fetch_soon(whole + 6 * patches.across.step * patches.pixel_size, columns.size);
        spread_row(to, whole, columns.size);
      } else {
        spread_row(to, row, columns.size);
      }
    }
  }

  KILN_INLINE void finish_row(Sum*, Range) const {}

  KILN_INLINE void locate_rows(Range rows, Result** starts) const {
    for (i64 i = 0; i < rows.size; ++i) starts[i] = result + (rows.start + i) * patches.columns();
  }
};

template <class Result>
__attribute__((noinline)) static void run(const Arguments& args, i64 task, Result* result) {
  const Sharing& sharing = args.sharing;
  const i64 place = task / sharing.depth_parts;
  for (i64 group = 0; group < args.groups; ++group) {
    const Patches patches = input_patches(args, args.context.t1, group);
    const i64 channel = group * args.out_channels;
    const Filters<Result> filters{args.context.t0 + channel, result + channel * patches.columns(),
                                  args.groups * args.out_channels, patches};
    multiply<Result>(
        filters, Range{0, args.out_channels}.part(place / sharing.column_parts, sharing.row_parts),
        Range{0, patches.columns()}.part(place % sharing.column_parts, sharing.column_parts, column_unit),
        Range{0, args.batch * patches.per_image()}.part(task % sharing.depth_parts, sharing.depth_parts),
        *reinterpret_cast<Buffers*>(scratch_of(args, task)));
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const Sharing& sharing = args.sharing;
  const i64 tasks = sharing.row_parts * sharing.column_parts * sharing.depth_parts;
  const i64 size =
      args.groups * args.out_channels * args.kernel.height * args.kernel.width * args.in_channels;
  // One whole gradient for each part of the depth follows the tasks' own memory.
  Sum* const partials = scratch_of(args, tasks);
  for (i64 task = begin; task < end; ++task) {
    if (sharing.depth_parts == 1) {
      run(args, task, args.context.t2);
    } else if (!args.is_joining) {
      run(args, task, partials + task % sharing.depth_parts * size);
    } else {
      const Range own = Range{0, size}.part(task, tasks, 16);
      for (i64 part = 1; part < sharing.depth_parts; ++part) {
        KILN_INDEPENDENT
        for (i64 i = own.start; i < own.end(); ++i) partials[i] += partials[part * size + i];
      }
      store_run(args.context.t2 + own.start, partials + own.start, own.size);
    }
  }
}
