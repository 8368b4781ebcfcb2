// How the CPU cuts a convolution's matrix products into blocks, and shares those out.

#include "launch/convolution_methods.h"
#include "templates/arguments/matmul.h"

namespace kiln::launch {
namespace {

using templates::ConvolutionStep;
using templates::Sharing;

void build_blocked(RecipeBuilder& builder) { builder.recipe().family = "convolution"; }
void build_blocked_weight(RecipeBuilder& builder) { builder.recipe().family = "convolution_weight"; }

constexpr Definition blocked_definition = define_cpu_convolution<build_blocked>("blocked");
constexpr Definition blocked_weight_definition =
    define_cpu_convolution<build_blocked_weight>("blocked_weight");
const Registration blocked_registration{&blocked_definition, &blocked_weight_definition};

/// The most columns in a block, and the sums in its panels.
constexpr std::int64_t widest_block = templates::block_bytes / 4;
constexpr std::int64_t block_panels_size = (templates::convolution_sum_depth + 1) * widest_block;

std::int64_t in_whole_vectors(std::int64_t count) {
  return divide_up(count, convolution_column_unit) * convolution_column_unit;
}

/// The positions of the window: those of the largest phase, for the input's gradient.
class Positions {
 public:
  explicit Positions(const CpuConvolution& pass) : c_(pass.sizes), size_(c_.output) {
    if (pass.arguments.is_input_gradient == 0) return;
    size_ = {divide_up(c_.input[0], c_.stride[0]), divide_up(c_.input[1], c_.stride[1])};
    is_backwards_ = true;
  }

  double count() const { return static_cast<double>(c_.batch * size_[0] * size_[1]); }

  /// Into blocks of at most `most` positions, and if it can, into a multiple of `multiple`.
  Sharing cut(std::int64_t most, std::int64_t multiple) const {
    const auto [height, width] = size_;
    std::int64_t count = divide_up(c_.batch, std::max<std::int64_t>(most / (height * width), 1));
    if (height * width > most) count = c_.batch * divide_up(height, std::max<std::int64_t>(most / width, 1));
    if (width > most) count *= divide_up(width, most);
    count = divide_up(count, multiple) * multiple;
    return {.image_parts = std::min(count, c_.batch),
            .down_parts = std::min(divide_up(count, c_.batch), height),
            .across_parts = std::min(divide_up(count, c_.batch * height), width)};
  }

  std::int64_t in_block(const Sharing& parts) const {
    return divide_up(c_.batch, parts.image_parts) * divide_up(size_[0], parts.down_parts) *
           divide_up(size_[1], parts.across_parts);
  }

  /// See `StagedAxis` in templates/cpu/patches.h.
  std::int64_t staged_pixels(const Sharing& parts) const {
    const auto along = [&](int axis, std::int64_t count) {
      const std::int64_t positions = divide_up(size_[axis], count);
      const std::int64_t reach = (c_.kernel[axis] - 1) * c_.dilation[axis];
      const std::int64_t stride = c_.stride[axis];
      const std::int64_t span =
          is_backwards_ ? positions + reach / stride : (positions - 1) * stride + reach + 1;
      return std::min(span, positions * c_.kernel[axis]);
    };
    return divide_up(c_.batch, parts.image_parts) * along(0, parts.down_parts) * along(1, parts.across_parts);
  }

  bool stay_inside() const {
    if (c_.padding != backend::Extent{0, 0}) return false;
    if (!is_backwards_) return true;
    // Each phase then has at most one tap.
    return c_.kernel[0] <= c_.stride[0] && c_.kernel[1] <= c_.stride[1] &&
           c_.dilation == backend::Extent{1, 1} && size_ == c_.output;
  }

 private:
  const backend::Convolution& c_;
  backend::Extent size_;
  bool is_backwards_ = false;
};

std::int64_t block_count(const Sharing& parts) {
  return parts.image_parts * parts.down_parts * parts.across_parts;
}

/// Narrow groups go together, since they share cache lines.
std::int64_t group_parts_of(const CpuConvolution& pass) {
  const std::int64_t groups = pass.sizes.groups;
  return std::clamp<std::int64_t>(groups * pass.result_channels() / 64, 1, groups);
}

bool can_read_in_place(const CpuConvolution& pass, const Positions& positions) {
  return pass.is_native() && pass.sizes.groups == 1 && positions.stay_inside();
}

/// Copies may run two vectors past the end.
std::int64_t staged_size(const CpuConvolution& pass, const Positions& positions, const Sharing& parts) {
  return in_whole_vectors(positions.staged_pixels(parts) * pass.source_channels()) +
         2 * convolution_column_unit;
}

}  // namespace

Tensor pack_blocked(const backend::Convolution& convolution, const Tensor& weight) {
  CpuConvolution pass = CpuConvolution::packing(convolution, weight);
  // A panel is a cache line wide.
  const std::int64_t width = element_size(convolution.dtype) == 8 ? 8 : 16;
  const std::int64_t panels = convolution.groups * divide_up(pass.result_channels(), width);
  pass.tensors.result = pass.allocate_sums(panels * width * pass.taps() * pass.source_channels());
  pass.launch(blocked_definition, ConvolutionStep::pack, panels, static_cast<double>(weight.numel()));
  return pass.tensors.result;
}

void run_blocked(CpuConvolution& pass, bool is_packed) {
  const backend::Convolution& c = pass.sizes;
  const Positions positions(pass);
  const bool is_staged = !can_read_in_place(pass, positions);
  const std::int64_t channels = pass.source_channels();
  const std::int64_t columns = pass.result_channels();
  const std::int64_t group_parts = group_parts_of(pass);
  const auto depth = static_cast<double>(pass.taps() * channels);
  const double cycles =
      positions.count() * static_cast<double>(c.groups * in_whole_vectors(columns)) * (depth + 8) / 16;

  // A block's source should stay in the second cache, but each block reads the weight, or even packs it,
  // again.
  const std::int64_t tallest = templates::max_convolution_rows / (is_packed || c.groups > 1 ? 2 : 1);
  const std::int64_t area = std::min(c.stride[0] * c.stride[1], pass.taps());
  std::int64_t most_rows =
      is_staged ? std::clamp((48 << 10) / (channels * area), tallest / 2, tallest) : tallest;
  // Groups that share cache lines need those to stay too. With a stride they are many, and fall in few sets.
  if (c.groups > 1 && channels < 16 && area > 1 && c.pass == backend::ConvolutionPass::forward)
    most_rows = std::clamp<std::int64_t>((48 << 10) / (c.groups * channels * area), 112, tallest);

  BestSharing best(cycles);
  // The template does not cut a narrow group's columns.
  best.search(c.groups > 1 && columns < 64 ? 1 : columns,
              [&](std::int64_t column_parts, std::int64_t others) {
                Sharing parts = positions.cut(most_rows, divide_up(others, group_parts));
                parts.group_parts = group_parts;
                parts.column_parts = column_parts;
                const auto rows = static_cast<double>(positions.in_block(parts));
                const double width = largest_part(columns, column_parts, convolution_column_unit);
                const double source =
                    static_cast<double>(positions.staged_pixels(parts) * channels) * (is_staged ? 0.4 : 0.25);
                const double each = depth * width * (rows / 16 + (is_packed ? 0.2 : 0.6)) + source + 500;
                best.consider(parts, block_count(parts) * group_parts * column_parts,
                              each * largest_part(c.groups, group_parts));
              });

  Sharing& sharing = pass.arguments.sharing = best.sharing();
  sharing.staged_size = is_staged ? staged_size(pass, positions, sharing) : 0;
  const bool holds_totals = pass.is_native() && columns % convolution_column_unit == 0;
  const std::int64_t totals = positions.in_block(sharing) * std::min(in_whole_vectors(columns), widest_block);
  const std::int64_t after_staged =
      holds_totals ? (is_packed ? 0 : block_panels_size) : block_panels_size + totals;
  best.finish(sharing, sharing.staged_size + after_staged);
  pass.scratch = pass.allocate_sums(sharing.tasks * sharing.scratch_size);
  pass.launch(blocked_definition, is_packed ? ConvolutionStep::compute_packed : ConvolutionStep::compute,
              sharing.tasks, cycles);
}

void run_blocked_weight(CpuConvolution& pass) {
  const backend::Convolution& c = pass.sizes;
  const Positions positions(pass);
  // See `FilterLayout` in templates/cpu/convolution_weight.cpp.
  const std::int64_t channels = pass.source_channels();
  const std::int64_t stretch = (c.dilation[1] == 1 ? c.kernel[1] : 1) * channels;
  const bool is_whole = stretch % convolution_column_unit == 0;
  const bool is_staged = !is_whole || !can_read_in_place(pass, positions);
  const std::int64_t columns = pass.taps() * channels / stretch * in_whole_vectors(stretch);
  const std::int64_t filters = pass.result_channels();
  const std::int64_t group_parts = group_parts_of(pass);
  const double cycles = positions.count() * static_cast<double>(c.groups * columns * (filters + 6)) / 16;

  BestSharing best(cycles);
  best.search(columns, [&](std::int64_t column_parts, std::int64_t others) {
    const std::int64_t wanted = divide_up(others, group_parts);
    for (std::int64_t depth_parts = 1; depth_parts <= wanted; ++depth_parts) {
      if (wanted % depth_parts != 0) continue;
      Sharing parts = positions.cut(templates::convolution_sum_depth, depth_parts);
      parts.group_parts = group_parts;
      parts.column_parts = column_parts;
      parts.depth_parts = std::min(depth_parts, block_count(parts));
      parts.row_parts = std::min(std::max(wanted / depth_parts, divide_up(filters, 256)), filters);
      const double rows = largest_part(filters, parts.row_parts);
      const double width = largest_part(columns, column_parts, convolution_column_unit);
      const double depth = largest_part(block_count(parts), parts.depth_parts) *
                           static_cast<double>(positions.in_block(parts));
      const double copies = 0.4 * (rows + width + static_cast<double>(is_staged ? channels : 0));
      const double each =
          depth * (rows * width / 16 + copies) + (parts.depth_parts > 1 ? 1.5 * rows * width : 0);
      best.consider(parts, group_parts * column_parts * parts.depth_parts * parts.row_parts,
                    each * largest_part(c.groups, group_parts));
    }
  });

  Sharing& sharing = pass.arguments.sharing = best.sharing();
  sharing.staged_size = is_staged ? staged_size(pass, positions, sharing) : 0;
  const std::int64_t strips =
      (divide_up(filters, sharing.row_parts) + 6) * (templates::convolution_sum_depth + 8);
  best.finish(sharing, sharing.staged_size + block_panels_size + strips);
  const bool holds_totals = pass.is_native() && is_whole && sharing.depth_parts == 1;
  const std::int64_t totals = holds_totals ? 0 : sharing.depth_parts * c.out_channels * columns;
  pass.scratch = pass.allocate_sums(sharing.tasks * sharing.scratch_size + totals);
  pass.launch(blocked_weight_definition,
              holds_totals ? ConvolutionStep::compute : ConvolutionStep::compute_parts, sharing.tasks,
              cycles);
  if (!holds_totals)
    pass.launch(blocked_weight_definition, ConvolutionStep::join, c.out_channels,
                static_cast<double>(totals) / 2);
}

}  // namespace kiln::launch
