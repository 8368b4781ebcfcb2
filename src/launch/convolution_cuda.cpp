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

Geometry blocks(std::int64_t count) {
  return {.grid = {static_cast<std::uint32_t>(std::min<std::int64_t>(count, INT32_MAX)), 1, 1}};
}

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

}  // namespace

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

Geometry cuda_thread_for_each(std::int64_t count) {
  return blocks(divide_up(count, jit::cuda_block_threads));
}

void add_cuda_convolution_constants(jit::Recipe& recipe) {
  recipe.constants.insert(recipe.constants.end(), {{"cuda_tile_size", tile_size},
                                                   {"cuda_min_tiled_channels", min_tiled_channels},
                                                   {"cuda_sum_block", sum_block}});
}

}  // namespace kiln::launch
