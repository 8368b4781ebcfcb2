// max_pool2d, avg_pool2d and adaptive_avg_pool2d, whose formulas are in templates/pooling.h.

#include "kiln/pooling.h"

#include "autograd/history.h"
#include "core/promotion.h"
#include "launch/pooling.h"
#include "ops/nn/checks.h"
#include "ops/nn/restride.h"

namespace kiln {
namespace {

using launch::Definition;
using launch::Pooling;
using launch::PoolKind;
using launch::RecipeBuilder;

struct Kernels {
  Definition forward;
  Definition backward;
};

template <PoolKind kind>
constexpr Kernels kernels_of(OpName op, std::string_view companions = {}) {
  return {{.name = op,
           .build = [](RecipeBuilder& builder, const void*) { build_pooling(builder, kind, false); },
           .companions = companions},
          {.name = op,
           .build = [](RecipeBuilder& builder, const void*) { build_pooling(builder, kind, true); },
           .is_backward = true}};
}

/// Takes the input and the number of pixels.
void build_whole_mean(RecipeBuilder& builder) {
  builder.result(builder.sum({builder.value(0)})[0] / builder.value(1));
}

constexpr Kernels maximum_kernels = kernels_of<PoolKind::maximum>("max_pool2d");
constexpr Kernels average_kernels = kernels_of<PoolKind::average>("avg_pool2d");
constexpr Kernels adaptive_kernels = kernels_of<PoolKind::adaptive>(
    "adaptive_avg_pool2d", "adaptive_avg_pool2d.whole({0}, number {compute}) -> {0}");
constexpr Definition whole_definition =
    launch::define<build_whole_mean>("adaptive_avg_pool2d", "whole")
        .with_companions(
            "adaptive_avg_pool2d(table {0}, table {0}, table {0}, table {0}, number {compute}) as {0}");

const launch::Registration pooling_registration{&maximum_kernels.forward,  &maximum_kernels.backward,
                                                &average_kernels.forward,  &average_kernels.backward,
                                                &adaptive_kernels.forward, &adaptive_kernels.backward,
                                                &whole_definition};

/// A pooling whose axes know only their pixels.
Pooling pooling_of(OpName op, const TensorImpl& input, std::int64_t fewest_channels = 1) {
  const int rank = input.rank();
  if ((rank != 3 && rank != 4) || input.shape[rank - 3] < fewest_channels || input.shape[rank - 2] == 0 ||
      input.shape[rank - 1] == 0)
    fail(op, "expected images of shape [N, C, H, W] or [C, H, W], of which only N may be 0, got {}",
         input.shape);
  return {.axes = {{.pixels = input.shape[rank - 2]}, {.pixels = input.shape[rank - 1]}},
          .is_channels_last = rank == 4 && resembles_channels_last(input.shape, input.strides)};
}

std::int64_t along(OpName op, std::string_view name, const Dims& sizes, int axis, std::int64_t least) {
  if (sizes.empty() || sizes.size() > 2) fail(op, "{} must be one number or two, got {}", name, sizes);
  const std::int64_t size = sizes[axis % sizes.size()];
  if (size < least || size > INT32_MAX)
    fail(op, "{} must be between {} and {}, got {}", name, least, INT32_MAX, sizes);
  return size;
}

Pooling sliding_windows(OpName op, const TensorImpl& input, const Dims& kernel_size,
                        const MaxPool2dOptions& options) {
  Pooling pooling = pooling_of(op, input);
  for (int d = 0; d < 2; ++d) {
    launch::PoolAxis& axis = pooling.axes[d];
    axis.kernel = along(op, "kernel_size", kernel_size, d, 1);
    axis.stride = options.stride.empty() ? axis.kernel : along(op, "stride", options.stride, d, 1);
    axis.padding = along(op, "padding", options.padding, d, 0);
    axis.dilation = along(op, "dilation", options.dilation, d, 1);
    if (axis.padding > axis.kernel / 2)
      fail(op, "padding must be at most half of kernel_size {}, got {}", kernel_size, options.padding);
    const std::int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
    const std::int64_t room =
        axis.pixels + 2 * axis.padding - reach + (options.ceil_mode ? axis.stride - 1 : 0);
    if (room < 0) {
      fail(op, "a window of kernel_size {} and dilation {} does not fit an input of shape {} with padding {}",
           kernel_size, options.dilation, input.shape, options.padding);
    }
    axis.windows = room / axis.stride + 1;
    // No window starts beyond the image.
    if (options.ceil_mode && (axis.windows - 1) * axis.stride >= axis.pixels + axis.padding) --axis.windows;
  }
  return pooling;
}

Dims dense_strides(OpName op, const Pooling& pooling, const Dims& shape) {
  return format_strides(op, shape, pooling.is_channels_last ? channels_last : contiguous_format);
}

Tensor allocate_result(OpName op, const Pooling& pooling, const TensorImpl& input, DType dtype) {
  Dims shape = input.shape;
  for (int d = 0; d < 2; ++d) shape[input.rank() - 2 + d] = pooling.axes[d].windows;
  checked_numel(op, shape);
  return allocate_strided(shape, dense_strides(op, pooling, shape), dtype, input.device);
}

launch::PoolOperands forward_operands(OpName op, const Pooling& pooling, const Tensor& input) {
  const TensorImpl& self = impl(input);
  Tensor result = allocate_result(op, pooling, self, self.dtype);
  return {ops::restrided(input, dense_strides(op, pooling, self.shape)), std::move(result)};
}

/// Records the derivative where one is needed, and returns the result.
Tensor with_history(const Kernels& kernels, const Pooling& pooling, const Tensor& input,
                    const launch::PoolOperands& operands) {
  if (!ops::tracks(input)) return operands.target;
  const OpName op = kernels.forward.name;
  ops::record(
      op, {input}, {operands.target}, {operands.winners},
      [&kernels, op, pooling, shape = input.shape()](const ops::Backward& backward) -> ops::Gradients {
        const TensorImpl& grad = impl(backward.grad());
        Tensor result = allocate_strided(shape, dense_strides(op, pooling, shape), grad.dtype, grad.device);
        const Tensor source = ops::restrided(backward.grad(), dense_strides(op, pooling, grad.shape));
        run_pooling(kernels.backward, pooling, {source, result, backward.saved(0)});
        return {result};
      });
  return operands.target;
}

ValuesIndices find_maxima(const Tensor& input, const Dims& kernel_size, const MaxPool2dOptions& options,
                          bool with_indices) {
  const OpName op = maximum_kernels.forward.name;
  const TensorImpl& self = impl(input, op);
  if (self.dtype == bool_) fail(op, "expected a numeric dtype, got {}", self.dtype);
  const Pooling pooling = sliding_windows(op, self, kernel_size, options);
  // The kernels tell a window's pixels apart by the low 32 bits of their places.
  const auto& [down, across] = pooling.axes;
  const std::int64_t rows_spanned = std::min((down.kernel - 1) * down.dilation, down.pixels - 1);
  const std::int64_t columns_spanned = std::min((across.kernel - 1) * across.dilation, across.pixels - 1);
  if (rows_spanned * across.pixels + columns_spanned >= UINT32_MAX)
    fail(op, "a window of kernel_size {} spans over 2^32 pixels of an input of shape {}", kernel_size,
         self.shape);

  launch::PoolOperands operands = forward_operands(op, pooling, input);
  if (ops::tracks(input)) operands.winners = allocate_result(op, pooling, self, int32);
  if (with_indices) operands.indices = allocate_result(op, pooling, self, int64);
  run_pooling(maximum_kernels.forward, pooling, operands);
  return {with_history(maximum_kernels, pooling, input, operands), operands.indices};
}

}  // namespace

Tensor nn::functional::max_pool2d(const Tensor& input, const Dims& kernel_size,
                                  const MaxPool2dOptions& options) {
  return find_maxima(input, kernel_size, options, false).values;
}

ValuesIndices nn::functional::max_pool2d_with_indices(const Tensor& input, const Dims& kernel_size,
                                                      const MaxPool2dOptions& options) {
  return find_maxima(input, kernel_size, options, true);
}

Tensor nn::functional::avg_pool2d(const Tensor& input, const Dims& kernel_size,
                                  const AvgPool2dOptions& options) {
  const OpName op = average_kernels.forward.name;
  const TensorImpl& self = impl(input, op);
  if (!is_floating_point(self.dtype) && self.dtype != int64)
    fail(op, "expected a floating-point dtype or int64, got {}", self.dtype);
  if (options.divisor_override == 0) fail(op, "divisor_override cannot be 0");
  Pooling pooling =
      sliding_windows(op, self, kernel_size,
                      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  pooling.counts_padding = options.count_include_pad;
  pooling.divisor = options.divisor_override.value_or(0);
  const launch::PoolOperands operands = forward_operands(op, pooling, input);
  run_pooling(average_kernels.forward, pooling, operands);
  return with_history(average_kernels, pooling, input, operands);
}

Tensor nn::functional::adaptive_avg_pool2d(const Tensor& input, const Dims& output_size) {
  const OpName op = adaptive_kernels.forward.name;
  const TensorImpl& self = ops::float_tensor(op, input);
  Pooling pooling = pooling_of(op, self, 0);
  auto& [down, across] = pooling.axes;
  down.windows = along(op, "output_size", output_size, 0, 0);
  across.windows = along(op, "output_size", output_size, 1, 0);
  const launch::PoolOperands operands = forward_operands(op, pooling, input);

  if (down.windows == 1 && across.windows == 1) {
    // A reduction shares a whole image among threads, where the template would give it to one.
    launch::Call(whole_definition, self.device)
        .input(operands.source)
        .number(down.pixels * across.pixels, compute_dtype(self.dtype))
        .output(operands.target)
        .reduce(self.shape, all_dims(self.rank()) & ~all_dims(self.rank() - 2));
  } else {
    run_pooling(adaptive_kernels.forward, pooling, operands);
  }
  return with_history(adaptive_kernels, pooling, input, operands);
}

}  // namespace kiln
