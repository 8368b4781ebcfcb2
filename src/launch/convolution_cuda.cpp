#include "launch/convolution_cuda.h"

namespace kiln::launch {
namespace {

using backend::Convolution;
using backend::ConvolutionPass;

constexpr std::int64_t tile_size = 64;
/// With fewer channels in a group, a tile would be nearly empty, so each thread sums one element.
constexpr std::int64_t min_tiled_channels = 8;
/// The terms of a weight gradient that are summed before they are added to the total.
constexpr std::int64_t sum_block = 256;
/// Enough to keep the largest GPU busy.
constexpr std::int64_t wanted_blocks = 512;

Geometry blocks(std::int64_t count) { return {.grid = grid_of(count)}; }

/// The blocks for a matrix of results in each group, when there are `channels` in a group.
std::int64_t blocks_for(const Convolution& c, std::int64_t rows, std::int64_t columns,
                        std::int64_t channels) {
  if (channels < min_tiled_channels) return divide_up(c.groups * rows * columns, jit::cuda_block_threads);
  return c.groups * divide_up(rows, tile_size) * divide_up(columns, tile_size);
}

/// Of one part of the depth.
std::int64_t weight_blocks(const Convolution& c) {
  const std::int64_t filters = c.out_channels / c.groups;
  return blocks_for(c, filters, c.kernel[0] * c.kernel[1] * (c.in_channels / c.groups), filters);
}

/// Into how many parts a weight gradient's sums are split, for a second launch to join; 1 for other passes.
/// It depends on the sizes alone, so every GPU adds in the same order.
std::int64_t cuda_depth_parts(const Convolution& c) {
  if (c.pass != ConvolutionPass::weight_gradient) return 1;
  const std::int64_t pixels = c.batch * c.output[0] * c.output[1];
  return std::max<std::int64_t>(std::min(wanted_blocks / weight_blocks(c), pixels / sum_block), 1);
}

Geometry cuda_convolution_geometry(const Convolution& c) {
  if (c.pass == ConvolutionPass::weight_gradient) return blocks(weight_blocks(c) * cuda_depth_parts(c));
  if (c.pass == ConvolutionPass::forward) {
    const std::int64_t channels = c.out_channels / c.groups;
    return blocks(blocks_for(c, c.batch * c.output[0] * c.output[1], channels, channels));
  }
  // See the phases in templates/cuda/convolution.cu.
  const std::int64_t phases = std::min(c.stride[0], c.input[0]) * std::min(c.stride[1], c.input[1]);
  const std::int64_t rows = c.batch * divide_up(c.input[0], c.stride[0]) * divide_up(c.input[1], c.stride[1]);
  const std::int64_t channels = c.in_channels / c.groups;
  return blocks(phases * blocks_for(c, rows, channels, channels));
}

}  // namespace

template <ConvolutionPass Pass>
void build_cuda_convolution(RecipeBuilder& builder) {
  jit::Recipe& recipe = builder.recipe();
  recipe.family = Pass == ConvolutionPass::weight_gradient ? "convolution_weight" : "convolution";
  recipe.constants = {{"is_forward", Pass == ConvolutionPass::forward},
                      {"cuda_tile_size", tile_size},
                      {"cuda_min_tiled_channels", min_tiled_channels},
                      {"cuda_sum_block", sum_block}};
}

template void build_cuda_convolution<ConvolutionPass::forward>(RecipeBuilder&);
template void build_cuda_convolution<ConvolutionPass::input_gradient>(RecipeBuilder&);
template void build_cuda_convolution<ConvolutionPass::weight_gradient>(RecipeBuilder&);

void convolve_on_cuda(const Definition& definition, const Convolution& c, const ConvolutionTensors& tensors) {
  const TensorImpl& result = impl(tensors.result);
  templates::ConvolutionArguments arguments = convolution_arguments(c, tensors);
  const std::int64_t parts = arguments.sharing.depth_parts = cuda_depth_parts(c);
  // Half types have their sums in float32.
  const std::int64_t per_sum = std::max<std::int64_t>(4 / element_size(c.dtype), 1);
  const Tensor partials =
      parts > 1 ? allocate(definition.name, result.numel * parts * per_sum, c.dtype, result.device)
                : Tensor();
  const auto launch = [&](const Geometry& geometry) {
    Call call(definition, result.device);
    call.table(tensors.first).table(tensors.second).written_table(tensors.result);
    if (partials.defined()) {
      call.written_table(partials);
    } else {
      call.table(tensors.bias.defined() ? tensors.bias : tensors.first);
    }
    call.promoted(c.dtype).run_template(geometry, arguments);
  };
  launch(cuda_convolution_geometry(c));
  if (parts == 1) return;
  arguments.step = templates::ConvolutionStep::join;
  launch(blocks(divide_up(result.numel, jit::cuda_block_threads)));
}

}  // namespace kiln::launch
