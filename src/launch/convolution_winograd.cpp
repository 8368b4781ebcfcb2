// When Winograd's transform pays, and how the CPU shares out its squares.

#include "launch/convolution_methods.h"
#include "templates/arguments/matmul.h"

namespace kiln::launch {
namespace {

using templates::ConvolutionStep;

template <int Side>
void build_winograd(RecipeBuilder& builder) {
  jit::Recipe& recipe = builder.recipe();
  recipe.family = "convolution_winograd";
  // The larger transform magnifies the sums' errors more, so it has shorter sums.
  recipe.constants = {{"square_side", Side}, {"winograd_depth", Side == 2 ? 128 : 16}};
}

/// Of the weight's gradient: the most filters and channels in a block, and the most squares in a step.
constexpr std::int64_t winograd_block = 128;
constexpr std::int64_t winograd_step = 64;

void build_winograd_weight(RecipeBuilder& builder) {
  jit::Recipe& recipe = builder.recipe();
  recipe.family = "convolution_winograd_weight";
  recipe.constants = {
      {"square_side", 2}, {"winograd_depth", winograd_step}, {"winograd_block", winograd_block}};
}

struct WinogradKind {
  std::int64_t side;
  Definition definition;

  std::int64_t points() const { return (side + 2) * (side + 2); }
};

constexpr WinogradKind small_winograd{2, define_cpu_convolution<build_winograd<2>>("winograd_2x2")};
constexpr WinogradKind large_winograd{4, define_cpu_convolution<build_winograd<4>>("winograd_4x4")};
constexpr WinogradKind weight_winograd{2, define_cpu_convolution<build_winograd_weight>("winograd_weight")};
const Registration winograd_registration{&small_winograd.definition, &large_winograd.definition,
                                         &weight_winograd.definition};

const WinogradKind& kind_of(WeightForm form) {
  return form == WeightForm::winograd_2x2 ? small_winograd : large_winograd;
}

std::int64_t square_count(const backend::Convolution& c, std::int64_t side) {
  const backend::Extent& result = c.pass == backend::ConvolutionPass::input_gradient ? c.input : c.output;
  return c.batch * divide_up(result[0], side) * divide_up(result[1], side);
}

}  // namespace

WeightForm winograd_form(const backend::Convolution& c, bool is_kept) {
  const backend::Extent ones{1, 1};
  const auto is_wide = [](std::int64_t channels) {
    return channels >= 32 && channels % convolution_column_unit == 0;
  };
  if (c.dtype != float32 || c.groups != 1 || c.kernel != backend::Extent{3, 3} || c.stride != ones ||
      c.dilation != ones || !is_wide(c.in_channels) || !is_wide(c.out_channels))
    return WeightForm::panels;
  // The products of each pair of channels, weighted by what the transforms add. Squares may overhang the
  // image.
  const std::int64_t small = square_count(c, 2);
  const std::int64_t large = square_count(c, 4);
  const double direct_cost = 9.0 * static_cast<double>(square_count(c, 1));
  const double small_cost = 16 * 1.2 * static_cast<double>(small);
  const double large_cost = 36 * 1.7 * static_cast<double>(large);
  // With few squares, reading or making the larger weight takes longer than the products.
  if (small < (is_kept ? 16 : 48) || small_cost > direct_cost) return WeightForm::panels;
  if (c.pass == backend::ConvolutionPass::weight_gradient) return WeightForm::winograd_2x2;
  // With fewer channels, the direct kernel's sums are short, and the larger square nears thrice their error.
  const bool is_accurate = std::min(c.in_channels, c.out_channels) >= 64;
  const bool is_large = is_accurate && large >= (is_kept ? 36 : 48) && large_cost < small_cost;
  return is_large ? WeightForm::winograd_4x4 : WeightForm::winograd_2x2;
}

Tensor pack_winograd(const backend::Convolution& convolution, const Tensor& weight, WeightForm form) {
  const WinogradKind& kind = kind_of(form);
  CpuConvolution pass = CpuConvolution::packing(convolution, weight);
  const std::int64_t size = kind.points() * (pass.source_channels() + 1) * pass.result_channels();
  pass.tensors.result = pass.allocate_sums(size);
  pass.launch(kind.definition, ConvolutionStep::pack, pass.result_channels() / convolution_column_unit,
              static_cast<double>(size));
  return pass.tensors.result;
}

void run_winograd(CpuConvolution& pass, WeightForm form) {
  const WinogradKind& kind = kind_of(form);
  const std::int64_t squares = square_count(pass.sizes, kind.side);
  const std::int64_t channels = pass.source_channels();
  const std::int64_t columns = pass.result_channels();
  const auto terms = static_cast<double>(kind.points() * channels);
  const double cycles = terms * static_cast<double>(squares * columns) / 16;
  // A block's windows and sums should stay in the second cache, but each block reads the whole weight.
  const std::int64_t most_rows = std::clamp<std::int64_t>(channels * 3 / 8, 24, 66);

  BestSharing best(cycles);
  best.search(columns, [&](std::int64_t column_parts, std::int64_t others) {
    const std::int64_t row_parts =
        std::min(divide_up(divide_up(squares, most_rows), others) * others, squares);
    const double rows = largest_part(squares, row_parts);
    const double width = largest_part(columns, column_parts, convolution_column_unit);
    best.consider({.column_parts = column_parts, .row_parts = row_parts}, row_parts * column_parts,
                  terms * (rows * width / 16 + 0.4 * (rows + width)));
  });

  templates::Sharing& sharing = pass.arguments.sharing = best.sharing();
  const std::int64_t per_square = channels + templates::group_bytes / 4;
  const std::int64_t per_point =
      divide_up(squares, sharing.row_parts) * per_square + 2 * convolution_column_unit;
  best.finish(sharing, channels + kind.points() * per_point);
  pass.scratch = pass.allocate_sums(sharing.tasks * sharing.scratch_size);
  pass.launch(kind.definition, ConvolutionStep::compute_packed, sharing.tasks, cycles);
}

void run_winograd_weight(CpuConvolution& pass) {
  constexpr std::int64_t unit = convolution_column_unit;
  const WinogradKind& kind = weight_winograd;
  const backend::Convolution& c = pass.sizes;
  const std::int64_t squares = square_count(c, kind.side);
  const double cycles =
      static_cast<double>(kind.points() * squares) * static_cast<double>(c.in_channels * c.out_channels) / 16;

  BestSharing best(cycles);
  best.search(c.in_channels, [&](std::int64_t column_parts, std::int64_t others) {
    templates::Sharing parts{.column_parts = std::max(column_parts, divide_up(c.in_channels, winograd_block)),
                             .row_parts = divide_up(c.out_channels, winograd_block)};
    const std::int64_t blocks = parts.column_parts * parts.row_parts;
    parts.depth_parts = std::min(divide_up(column_parts * others, blocks), squares);
    const double rows = largest_part(c.out_channels, parts.row_parts, unit);
    const double width = largest_part(c.in_channels, parts.column_parts, unit);
    const double each = largest_part(squares, parts.depth_parts) * (rows * width / 16 + 0.4 * (rows + width));
    best.consider(parts, blocks * parts.depth_parts, each + rows * width * (parts.depth_parts > 1 ? 1 : 0.3));
  });

  templates::Sharing& sharing = pass.arguments.sharing = best.sharing();
  const std::int64_t rows = std::min(c.out_channels, winograd_block);
  const std::int64_t width = std::min(c.in_channels, winograd_block);
  best.finish(sharing,
              kind.points() * (winograd_step * (width + winograd_block + unit) + rows * width + 3 * unit));
  const bool is_whole = sharing.depth_parts == 1;
  const std::int64_t partials = is_whole ? 0 : sharing.depth_parts * pass.tensors.result.numel();
  pass.scratch = pass.allocate_sums(sharing.tasks * sharing.scratch_size + partials);
  pass.launch(kind.definition, is_whole ? ConvolutionStep::compute : ConvolutionStep::compute_parts,
              sharing.tasks, cycles);
  if (!is_whole)
    pass.launch(kind.definition, ConvolutionStep::join, c.out_channels, static_cast<double>(partials) / 2);
}

}  // namespace kiln::launch
