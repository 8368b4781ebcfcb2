// A convolution, or the gradient of its input, as a matrix product: windows of pixels times the weight.
//
// A packed weight holds sums. It is each group's panels in turn, and each panel has the whole depth.
// Pairs fill the first half of a panel.
#include "cpu/patches.h"

constexpr int panels_size = (convolution_sum_depth + 1) * block_columns;

// With an odd number of channels, every other pixel would start in the middle of a pair.
KILN_INLINE bool pairs_channels(const Arguments& args) {
  return pairs_steps(args) && source_channels(args) % 2 == 0;
}

// One group's weight as the right operand.
struct Filters {
  const Arguments& args;
  const Sweep& down;
  const Sweep& across;
  i64 group;

  KILN_INLINE i64 filter_size() const { return args.kernel.height * args.kernel.width * args.in_channels; }
  KILN_INLINE Steps steps() const {
    return args.is_input_gradient ? Steps{filter_size(), 1} : Steps{1, filter_size()};
  }
  KILN_INLINE const Element* at(i64 p, i64 column) const {
    const Element* first = args.context.t1 + group * args.out_channels * filter_size();
    if (!args.is_input_gradient) return first + column * filter_size() + p;
    const i64 filter = take_digit(p, args.out_channels);
    const i64 tap = down.weight(p / across.taps) * args.kernel.width + across.weight(p % across.taps);
    return first + filter * filter_size() + tap * args.in_channels + column;
  }
  // How many steps of the depth are evenly spaced.
  KILN_INLINE i64 even_steps(Range depth) const {
    if (!args.is_input_gradient) return depth.size;
    return smaller(depth.size, args.out_channels - depth.start % args.out_channels);
  }
  KILN_INLINE i64 packed_offset(i64 p, i64 column) const {
    return (group * rounded_up(args.out_channels, panel_columns) + column) * filter_size() +
           p * panel_columns;
  }
  KILN_INLINE i64 held(i64 steps) const { return pairs_channels(args) ? steps / 2 : steps; }
  KILN_INLINE const Sum* packed(i64 p, i64 column) const {
    return reinterpret_cast<const Sum*>(args.context.t1) + packed_offset(held(p), column);
  }

  KILN_INLINE void copy(Sum* to, i64 panel_step, Range depth, Range columns) const {
    for (i64 p = depth.start, count; p < depth.end(); p += count, to += count * panel_columns) {
      count = even_steps({p, depth.end() - p});
      copy_block({to, panel_columns, panel_step}, at(p, columns.start), steps(), count, columns.size);
    }
  }

  KILN_INLINE Lookahead lookahead(Range depth, Range columns) const {
    if (depth.size == 0 || columns.size <= 0) return {};
    if (args.step == ConvolutionStep::compute_packed) {
      return {packed(depth.start, columns.start), filter_size() * panel_columns,
              columns.pieces(panel_columns), held(depth.size) * panel_columns};
    }
    const Element* first = at(depth.start, columns.start);
    if (args.is_input_gradient) return {first, filter_size(), even_steps(depth), columns.size};
    return {first, filter_size(), columns.size, depth.size};
  }
};

// A block of positions in one phase, for some groups and some of their columns.
class Piece {
 public:
  KILN_INLINE Piece(const Arguments& args, const Sweep& down, const Sweep& across, const Block& block,
                    Sum* scratch)
      : args_(args),
        down_(down),
        across_(across),
        block_(block),
        patches_(args, args.context.t0, down, across, block, scratch, pairs_channels(args)),
        panels_(scratch + args.sharing.staged_size),
        channels_(result_channels(args)),
        is_direct_(is_native && channels_ % lanes == 0),
        depth_steps_(Range{0, patches_.depth()}.pieces(convolution_sum_depth)),
        // The epilogue wants a few thousand elements at a time.
        strips_per_chunk_(channels_ >= 64 ? 8 : 32) {
    patches_.locate(left_);
    const i64 line = block.images.start * down.result_size + down.result(block.down.start);
    first_pixel_ = line * across.result_size + across.result(block.across.start);
    const i64 pixel_size = args.groups * channels_;
    const i64 line_size = across.result_size * pixel_size;
    const BlockSteps steps{down.result_size * line_size, down.place_step * line_size,
                           across.place_step * pixel_size};
    Element* const first = args.context.t2 + first_pixel_ * pixel_size;
    if (is_direct_) {
      locate_rows(totals_, block, reinterpret_cast<Sum*>(first), steps);
      return;
    }
    locate_rows(results_, block, first, steps);
    // Totals that are finished at once can reuse the memory of earlier chunks.
    const i64 mask = depth_steps_ == 1 ? 8 * strips_per_chunk_ - 1 : -1;
    const i64 width = rounded_up(smaller<i64>(channels_, block_columns), lanes);
    const int rows = block.rows();
    for (int i = 0; i < rows; ++i) totals_.at[i] = panels_ + panels_size + (i & mask) * width;
    totals_.end_at(rows);
  }

  KILN_INLINE void run(Range groups, Range columns) {
    const i64 column_blocks = columns.pieces(block_columns);
    for (i64 group = groups.start; group < groups.end(); ++group) {
      patches_.stage(group);
      for (i64 i = 0; i < column_blocks; ++i)
        multiply({args_, down_, across_, group}, columns.part(i, column_blocks, 16));
    }
    if (!has_narrow_groups()) return;
    apply_epilogue(args_, {first_pixel_, block_.rows()}, {groups.start * channels_, groups.size * channels_});
  }

 private:
  // Their columns are never cut, and the epilogue takes several groups together.
  KILN_INLINE bool has_narrow_groups() const { return args_.groups > 1 && channels_ < 64; }
  KILN_INLINE Range depth_of(i64 step) const {
    return Range{0, patches_.depth()}.part(step, depth_steps_, 16);
  }

  KILN_INLINE Lookahead lookahead(Filters filters, Range columns, i64 step) const {
    if (step + 1 < depth_steps_) return filters.lookahead(depth_of(step + 1), columns);
    i64 next = columns.end();
    if (next == channels_) {
      if (++filters.group == args_.groups) return {};
      next = 0;
    }
    return filters.lookahead(depth_of(0), {next, smaller(columns.size, channels_ - next)});
  }

  KILN_INLINE void multiply(const Filters& filters, Range columns) {
    const Range own{filters.group * channels_ + columns.start, columns.size};
    alignas(64) Sum bias[block_columns];
    widen_bias(args_, bias, own);
    const int rows = block_.rows();
    const Strips strips(rows);
    const bool is_packed = args_.step == ConvolutionStep::compute_packed;
    for (i64 step = 0; step < depth_steps_; ++step) {
      const Range depth = depth_of(step);
      const i64 panel_step = (is_packed ? patches_.depth() : depth.size + 1) * panel_columns;
      if (!is_packed) filters.copy(panels_, panel_step, depth, columns);
      for (i64 i = 0; !is_packed && pairs_channels(args_) && i < columns.pieces(panel_columns); ++i)
        pair_steps(panels_ + i * panel_step, panels_ + i * panel_step, depth.size);
      Run runs[convolution_sum_depth];
      Product product{runs,
                      patches_.list_runs(runs, depth),
                      is_packed ? filters.packed(depth.start, columns.start) : panels_,
                      panel_step,
                      columns.size,
                      step == 0 ? bias : nullptr,
                      is_direct_ ? own.start : 0,
                      !patches_.is_near(),
                      lookahead(filters, columns, step)};
      product.is_paired = pairs_channels(args_);
      product.pace(rows);
      for (int strip = 0; strip < strips.count; strip += strips_per_chunk_) {
        const Range chunk{strip, smaller(strips_per_chunk_, strips.count - strip)};
        multiply_strips(product, left_, totals_, strips, chunk);
        const int row = strips.start(strip);
        if (step == depth_steps_ - 1) finish({row, strips.start(chunk.end()) - row}, own);
      }
    }
  }

  KILN_INLINE void finish(Range rows, Range columns) const {
    for (i64 i = rows.start; !is_direct_ && i < rows.end(); ++i)
      round_run(results_.at[i] + columns.start, totals_.at[i], columns.size);
    if (!has_narrow_groups()) apply_epilogue(args_, {first_pixel_ + rows.start, rows.size}, columns);
  }

  const Arguments& args_;
  const Sweep& down_;
  const Sweep& across_;
  const Block& block_;
  Patches patches_;
  Sum* panels_;
  i64 channels_;
  // Whether the result holds its own totals.
  bool is_direct_;
  i64 depth_steps_;
  int strips_per_chunk_;
  i64 first_pixel_;
  Rows<const Sum> left_;
  Rows<Sum> totals_;
  Rows<Element> results_;
};

// A task is a panel.
static void pack(const Arguments& args, i64 task) {
  const Sweep unused{};
  const i64 column = take_digit(task, Range{0, args.out_channels}.pieces(panel_columns)) * panel_columns;
  const Filters filters{args, unused, unused, task};
  Sum* const to = reinterpret_cast<Sum*>(args.context.t2);
  for (i64 p = 0; p < filters.filter_size(); p += convolution_sum_depth) {
    filters.copy(to + filters.packed_offset(p, column), 0,
                 {p, smaller<i64>(convolution_sum_depth, filters.filter_size() - p)},
                 {column, smaller<i64>(panel_columns, args.out_channels - column)});
  }
  Sum* const panel = to + filters.packed_offset(0, column);
  if (pairs_channels(args)) pair_steps(panel, panel, filters.filter_size());
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.step == ConvolutionStep::pack) {
    for (i64 task = begin; task < end; ++task) pack(args, task);
    return;
  }
  const Sharing& sharing = args.sharing;
  const i64 count = block_count(sharing) * sharing.group_parts * sharing.column_parts;
  const Range pieces = pieces_of(sharing, count, begin, end);
  for (i64 piece = pieces.start; piece < pieces.end(); ++piece) {
    i64 index = piece;
    const Range columns = Range{0, result_channels(args)}.part(take_digit(index, sharing.column_parts),
                                                               sharing.column_parts, 16);
    const Range groups =
        Range{0, args.groups}.part(take_digit(index, sharing.group_parts), sharing.group_parts);
    for (i64 y = 0; y < phases_of(args, &Extent::height); ++y) {
      const Sweep down = sweep_of(args, &Extent::height, y);
      for (i64 x = 0; x < phases_of(args, &Extent::width); ++x) {
        const Sweep across = sweep_of(args, &Extent::width, x);
        const Block block = block_of(args, down, across, index);
        if (block.rows() != 0) Piece(args, down, across, block, scratch_of(args, begin)).run(groups, columns);
      }
    }
  }
}
