#include "launch/convolution_cpu.h"

#include <cmath>

#include "launch/job.h"

namespace kiln::launch {
namespace {

using backend::ConvolutionPass;

// See templates/cpu/blocked_product.h. A block of float32 panels takes half of a 512 KB cache.
constexpr std::int64_t block_depth = 256;
constexpr std::int64_t block_columns = 256;
constexpr std::int64_t block_rows = 1536;
constexpr std::int64_t max_left_rows = 48;
/// The widest panel of any target.
constexpr std::int64_t column_unit = 32;
constexpr std::int64_t buffers_size = (block_columns + max_left_rows) * (block_depth + 16);

/// One group's pass as a matrix product.
struct Sizes {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

Sizes sizes_of(const backend::Convolution& c) {
  const std::int64_t taps = c.kernel[0] * c.kernel[1];
  const std::int64_t pixels = c.batch * c.output[0] * c.output[1];
  const std::int64_t in = c.in_channels / c.groups;
  const std::int64_t out = c.out_channels / c.groups;
  if (c.pass == ConvolutionPass::forward) return {pixels, out, taps * in};
  if (c.pass == ConvolutionPass::weight_gradient) return {out, taps * in, pixels};
  // The phases of a strided gradient together do the work of one with this many rows.
  return {c.batch * divide_up(c.input[0], c.stride[0]) * divide_up(c.input[1], c.stride[1]), in, taps * out};
}

/// Roughly, the cycles of the longest task: its products, and the elements that it copies or joins.
double task_cycles(const Sizes& sizes, const templates::Sharing& parts) {
  const auto share = [](std::int64_t size, std::int64_t count) {
    return static_cast<double>(divide_up(size, count));
  };
  const double rows = share(sizes.rows, parts.row_parts);
  const double columns = share(divide_up(sizes.columns, column_unit), parts.column_parts) * column_unit;
  const double depth = share(sizes.depth, parts.depth_parts);
  const double copies = rows * std::ceil(columns / block_columns) + columns * std::ceil(rows / block_rows);
  const double joined = parts.depth_parts > 1 ? rows * columns : 0;
  return rows * columns * depth / 16 + copies * depth / 2 + 2 * joined;
}

/// The kernel's share of the plan, and what the launch needs besides.
struct ConvolutionSharing : templates::Sharing {
  /// Of all tasks together.
  std::int64_t scratch_bytes = 0;
  double cycles = 0;

  std::int64_t tasks() const { return row_parts * column_parts * depth_parts; }
};

ConvolutionSharing share_convolution(const backend::Convolution& convolution) {
  const Sizes sizes = sizes_of(convolution);
  const double cycles = task_cycles(sizes, {}) * static_cast<double>(convolution.groups);
  const std::int64_t threads = cpu_threads_for(cycles);
  const std::int64_t most_depth_parts = convolution.pass == ConvolutionPass::weight_gradient ? threads : 1;
  ConvolutionSharing best;
  for (std::int64_t depth_parts = 1; depth_parts <= most_depth_parts; ++depth_parts) {
    for (std::int64_t column_parts = 1; column_parts * depth_parts <= threads; ++column_parts) {
      const templates::Sharing parts{threads / (column_parts * depth_parts), column_parts, depth_parts};
      if (task_cycles(sizes, parts) < task_cycles(sizes, best)) best = {parts};
    }
  }

  const std::int64_t sum_bytes = std::max<std::int64_t>(element_size(convolution.dtype), 4);
  const bool needs_totals = element_size(convolution.dtype) != sum_bytes || sizes.columns % column_unit != 0;
  best.scratch_size = buffers_size + (needs_totals ? std::min(sizes.rows, block_rows) * block_columns : 0);
  const std::int64_t partials = best.depth_parts > 1 ? best.depth_parts * convolution.groups : 0;
  best.scratch_bytes = (best.tasks() * best.scratch_size + partials * sizes.rows * sizes.columns) * sum_bytes;
  best.cycles = cycles;
  return best;
}

template <ConvolutionPass Pass>
void build_blocked(RecipeBuilder& builder) {
  jit::Recipe& recipe = builder.recipe();
  recipe.family = Pass == ConvolutionPass::weight_gradient ? "convolution_weight" : "convolution";
  recipe.constants = {{"is_forward", Pass == ConvolutionPass::forward},
                      {"block_depth", block_depth},
                      {"block_columns", block_columns},
                      {"block_rows", block_rows},
                      {"max_left_rows", max_left_rows},
                      {"column_unit", column_unit},
                      {"buffers_size", buffers_size}};
}

constexpr Definition on_cpu(Definition definition) {
  definition.only_on = jit::Platform::cpu;
  return definition;
}

/// In the order of `ConvolutionPass`.
constexpr Definition blocked_definitions[] = {
    on_cpu(define<build_blocked<ConvolutionPass::forward>>("conv2d", "blocked")),
    on_cpu(define<build_blocked<ConvolutionPass::input_gradient>>("conv2d", "blocked_input_gradient")),
    on_cpu(define<build_blocked<ConvolutionPass::weight_gradient>>("conv2d", "blocked_weight_gradient"))};

const Registration blocked_registration{&blocked_definitions[0], &blocked_definitions[1],
                                        &blocked_definitions[2]};

}  // namespace

bool cpu_template_is_quicker(const backend::Convolution& convolution) {
  // Another format would have to be copied.
  if (!convolution.channels_last) return false;
  // With few channels, vectors are partly empty or the gathering outweighs the products.
  const Sizes sizes = sizes_of(convolution);
  if (convolution.pass == ConvolutionPass::weight_gradient) return sizes.rows >= 32 && sizes.columns >= 64;
  return sizes.columns >= 32 && sizes.depth >= 64;
}

void convolve_on_cpu(const backend::Convolution& c, const ConvolutionTensors& tensors,
                     const ConvolutionExtras& extras) {
  const Definition& definition = blocked_definitions[static_cast<int>(c.pass)];
  const Device device = tensors.result.device();
  const ConvolutionSharing sharing = share_convolution(c);
  const Tensor scratch =
      allocate(definition.name, sharing.scratch_bytes / element_size(c.dtype), c.dtype, device);
  templates::ConvolutionArguments arguments = convolution_arguments(c, tensors);
  arguments.sharing = sharing;
  const auto launch = [&](double cycles) {
    Call call(definition, device);
    call.table(tensors.first).table(tensors.second).written_table(tensors.result);
    call.table(tensors.bias.defined() ? tensors.bias : tensors.first).written_table(scratch);
    call.promoted(c.dtype).run_template({.tasks = sharing.tasks(), .cycles = cycles}, arguments);
  };
  launch(sharing.cycles);
  if (extras.epilogue.apply != nullptr) {
    backend::current_stream(device).submit(
        [epilogue = extras.epilogue, rows = c.batch * c.output[0] * c.output[1], columns = c.out_channels](
            void* /*native_stream*/) { epilogue.apply(epilogue.work, 0, rows, 0, columns); });
  }
  if (sharing.depth_parts == 1) return;
  arguments.is_joining = true;
  launch(static_cast<double>(tensors.result.numel() * sharing.depth_parts));
}

}  // namespace kiln::launch
