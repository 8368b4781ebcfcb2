// Pooling along one, two or three axes, whose formulas are in templates/pooling.h.

#include "kiln/pooling.h"

#include "autograd/history.h"
#include "core/promotion.h"
#include "launch/pooling.h"
#include "ops/autocast/autocast.h"
#include "ops/nn/checks.h"
#include "ops/nn/restride.h"

namespace kiln {
namespace {

using launch::Definition;
using launch::Pooling;
using launch::RecipeBuilder;

struct Kernels {
  Definition forward;
  Definition backward;
};

template <bool is_maximum, bool is_adaptive, bool has_depth>
constexpr Kernels kernels_of(OpName op, std::string_view companions = {}) {
  return {{.name = op,
           .build =
               [](RecipeBuilder& builder, const void*) {
                 build_pooling(builder, {is_maximum, is_adaptive, has_depth}, false);
               },
           .companions = companions},
          {.name = op,
           .build =
               [](RecipeBuilder& builder, const void*) {
                 build_pooling(builder, {is_maximum, is_adaptive, has_depth}, true);
               },
           .is_backward = true}};
}

/// Takes the input and the number of pixels.
void build_whole_mean(RecipeBuilder& builder) {
  builder.result(builder.sum({builder.value(0)})[0] / builder.value(1));
}

/// One axis is served as two. The second of each pair is for three.
using KernelPair = Kernels[2];

constexpr KernelPair maximum_kernels{kernels_of<true, false, false>("max_pool2d"),
                                     kernels_of<true, false, true>("max_pool3d")};
constexpr KernelPair average_kernels{kernels_of<false, false, false>("avg_pool2d"),
                                     kernels_of<false, false, true>("avg_pool3d")};
constexpr KernelPair adaptive_maximum_kernels{kernels_of<true, true, false>("adaptive_max_pool2d"),
                                              kernels_of<true, true, true>("adaptive_max_pool3d")};
constexpr KernelPair adaptive_average_kernels{
    kernels_of<false, true, false>("adaptive_avg_pool2d",
                                   "adaptive_avg_pool2d.whole({0}, number {compute}) -> {0}"),
    kernels_of<false, true, true>("adaptive_avg_pool3d",
                                  "adaptive_avg_pool3d.whole({0}, number {compute}) -> {0}")};
constexpr Definition whole_definitions[] = {
    launch::define<build_whole_mean>("adaptive_avg_pool2d", "whole")
        .with_companions(
            "adaptive_avg_pool2d(table {0}, table {0}, table {0}, table {0}, number {compute}) as {0}"),
    launch::define<build_whole_mean>("adaptive_avg_pool3d", "whole")
        .with_companions(
            "adaptive_avg_pool3d(table {0}, table {0}, table {0}, table {0}, number {compute}) as {0}")};

const launch::Registration pooling_registration{&maximum_kernels[0].forward,
                                                &maximum_kernels[0].backward,
                                                &maximum_kernels[1].forward,
                                                &maximum_kernels[1].backward,
                                                &average_kernels[0].forward,
                                                &average_kernels[0].backward,
                                                &average_kernels[1].forward,
                                                &average_kernels[1].backward,
                                                &adaptive_maximum_kernels[0].forward,
                                                &adaptive_maximum_kernels[0].backward,
                                                &adaptive_maximum_kernels[1].forward,
                                                &adaptive_maximum_kernels[1].backward,
                                                &adaptive_average_kernels[0].forward,
                                                &adaptive_average_kernels[0].backward,
                                                &adaptive_average_kernels[1].forward,
                                                &adaptive_average_kernels[1].backward,
                                                &whole_definitions[0],
                                                &whole_definitions[1]};

/// One call of a pooling function.
class Pooler {
 public:
  /// The axes know only their pixels until the windows are chosen.
  Pooler(OpName op, const KernelPair& kernels, int rank, const Tensor& input,
         std::int64_t fewest_channels = 1)
      : op_(op),
        kernels_(kernels[rank == 3 ? 1 : 0]),
        input_(input),
        self_(impl(input, op)),
        pooling_{.rank = rank} {
    const int first = self_.rank() - rank;
    if ((first != 1 && first != 2) || self_.shape[first - 1] < fewest_channels ||
        std::count(self_.shape.begin() + first, self_.shape.end(), 0) != 0) {
      fail(op, "expected an input of shape [N, C, {0}] or [C, {0}], of which only N may be 0, got {1}",
           ops::axis_names(rank), self_.shape);
    }
    for (int d = 0; d < rank; ++d) pooling_.axis(d).pixels = self_.shape[first + d];
    pooling_.is_channels_last = first == 2 && ops::has_channels_last(self_);
  }

  Pooling& pooling() { return pooling_; }

  void slide_windows(const Dims& kernel_size, const MaxPool2dOptions& options) {
    const Dims kernel = ops::for_each_axis(op_, "kernel_size", kernel_size, pooling_.rank, 1);
    const Dims stride =
        options.stride.empty() ? kernel : ops::for_each_axis(op_, "stride", options.stride, pooling_.rank, 1);
    const Dims padding = ops::for_each_axis(op_, "padding", options.padding, pooling_.rank, 0);
    const Dims dilation = ops::for_each_axis(op_, "dilation", options.dilation, pooling_.rank, 1);
    for (int d = 0; d < pooling_.rank; ++d) {
      launch::PoolAxis& axis = pooling_.axis(d);
      axis = {axis.pixels, 0, kernel[d], stride[d], padding[d], dilation[d]};
      if (axis.padding > axis.kernel / 2)
        fail(op_, "padding must be at most half of kernel_size {}, got {}", kernel_size, options.padding);
      const std::int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
      const std::int64_t room =
          axis.pixels + 2 * axis.padding - reach + (options.ceil_mode ? axis.stride - 1 : 0);
      if (room < 0) {
        fail(op_,
             "a window of kernel_size {} and dilation {} does not fit an input of shape {} with padding {}",
             kernel_size, options.dilation, self_.shape, options.padding);
      }
      axis.windows = room / axis.stride + 1;
      // No window starts beyond the image.
      if (options.ceil_mode && (axis.windows - 1) * axis.stride >= axis.pixels + axis.padding) --axis.windows;
    }
  }

  void adapt_windows(const Dims& output_size) {
    const Dims sizes = ops::for_each_axis(op_, "output_size", output_size, pooling_.rank, 0);
    for (int d = 0; d < pooling_.rank; ++d) {
      launch::PoolAxis& axis = pooling_.axis(d);
      axis.windows = sizes[d];
      // The kernels form this product. They need no kernel size, but `maxima` wants a bound on it.
      checked_multiply(op_, axis.pixels + 1, axis.windows + 1);
      axis.kernel = axis.pixels / std::max<std::int64_t>(axis.windows, 1) + 2;
    }
  }

  ValuesIndices maxima(bool with_indices) const {
    if (self_.dtype == bool_) fail(op_, "expected a numeric dtype, got {}", self_.dtype);
    // The kernels tell a window's pixels apart by the low 32 bits of their places.
    std::int64_t spanned = 0;
    for (const launch::PoolAxis& axis : pooling_.axes)
      spanned = spanned * axis.pixels + std::min((axis.kernel - 1) * axis.dilation, axis.pixels - 1);
    if (spanned >= UINT32_MAX)
      fail(op_, "a window spans over 2^32 pixels of an input of shape {}", self_.shape);

    launch::PoolOperands operands = forward_operands();
    if (ops::tracks(input_)) operands.winners = allocate_result(int32);
    if (with_indices) operands.indices = allocate_result(int64);
    run_pooling(kernels_.forward, pooling_, operands);
    return {with_history(operands), operands.indices};
  }

  Tensor means() const {
    const launch::PoolOperands operands = forward_operands();
    run_pooling(kernels_.forward, pooling_, operands);
    return with_history(operands);
  }

  /// A reduction shares a whole image among threads, where the template would give it to one.
  Tensor whole_means() const {
    const launch::PoolOperands operands = forward_operands();
    const auto& [deep, down, across] = pooling_.axes;
    launch::Call(whole_definitions[pooling_.rank == 3 ? 1 : 0], self_.device)
        .input(operands.source)
        .number(deep.pixels * down.pixels * across.pixels, compute_dtype(self_.dtype))
        .output(operands.target)
        .reduce(self_.shape, all_dims(self_.rank()) & ~all_dims(self_.rank() - pooling_.rank));
    return with_history(operands);
  }

 private:
  Tensor allocate_result(DType dtype) const {
    Dims shape = self_.shape;
    for (int d = 0; d < pooling_.rank; ++d)
      shape[self_.rank() - pooling_.rank + d] = pooling_.axis(d).windows;
    checked_numel(op_, shape);
    return allocate_strided(shape, ops::channel_strides(shape, pooling_.is_channels_last), dtype,
                            self_.device);
  }

  launch::PoolOperands forward_operands() const {
    Tensor result = allocate_result(self_.dtype);
    return {ops::restrided(input_, ops::channel_strides(self_.shape, pooling_.is_channels_last)),
            std::move(result)};
  }

  /// Records the derivative where one is needed, and returns the result.
  Tensor with_history(const launch::PoolOperands& operands) const {
    if (!ops::tracks(input_)) return operands.target;
    ops::record(op_, {input_}, {operands.target}, {operands.winners},
                [kernel = &kernels_.backward, pooling = pooling_,
                 shape = self_.shape](const ops::Backward& backward) -> ops::Gradients {
                  const TensorImpl& grad = impl(backward.grad());
                  Tensor result = ops::allocate_channels(kernel->name, shape, pooling.is_channels_last, grad);
                  const Tensor source = ops::restrided(
                      backward.grad(), ops::channel_strides(grad.shape, pooling.is_channels_last));
                  run_pooling(*kernel, pooling, {source, result, backward.saved(0)});
                  return {result};
                });
    return operands.target;
  }

  OpName op_;
  const Kernels& kernels_;
  const Tensor& input_;
  const TensorImpl& self_;
  Pooling pooling_;
};

ValuesIndices find_maxima(OpName op, int rank, const Tensor& input, const Dims& kernel_size,
                          const MaxPool2dOptions& options, bool with_indices) {
  const ops::Autocast cast(with_indices ? OpName() : op, input);
  Pooler pooler(op, maximum_kernels, rank, cast(input));
  pooler.slide_windows(kernel_size, options);
  return pooler.maxima(with_indices);
}

ValuesIndices find_adaptive_maxima(OpName op, int rank, const Tensor& input, const Dims& output_size,
                                   bool with_indices) {
  const ops::Autocast cast(op, input);
  Pooler pooler(op, adaptive_maximum_kernels, rank, cast(input));
  pooler.adapt_windows(output_size);
  return pooler.maxima(with_indices);
}

Tensor find_means(OpName op, int rank, const Tensor& input, const Dims& kernel_size,
                  const AvgPool2dOptions& options) {
  const ops::Autocast cast(op, input);
  Pooler pooler(op, average_kernels, rank, cast(input));
  if (!input.is_floating_point() && input.dtype() != int64)
    fail(op, "expected a floating-point dtype or int64, got {}", input.dtype());
  if (options.divisor_override == 0) fail(op, "divisor_override cannot be 0");
  pooler.slide_windows(
      kernel_size, {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  pooler.pooling().counts_padding = options.count_include_pad;
  pooler.pooling().divisor = options.divisor_override.value_or(0);
  return pooler.means();
}

Tensor find_adaptive_means(OpName op, int rank, const Tensor& input, const Dims& output_size) {
  ops::float_tensor(op, input);
  const ops::Autocast cast(op, input);
  Pooler pooler(op, adaptive_average_kernels, rank, cast(input), 0);
  pooler.adapt_windows(output_size);
  const bool is_whole = std::count(output_size.begin(), output_size.end(), 1) == output_size.size();
  return is_whole ? pooler.whole_means() : pooler.means();
}

}  // namespace

namespace nn::functional {

Tensor max_pool1d(const Tensor& input, const Dims& kernel_size, const MaxPool1dOptions& options) {
  return find_maxima("max_pool1d", 1, input, kernel_size, options, false).values;
}
Tensor max_pool2d(const Tensor& input, const Dims& kernel_size, const MaxPool2dOptions& options) {
  return find_maxima("max_pool2d", 2, input, kernel_size, options, false).values;
}
Tensor max_pool3d(const Tensor& input, const Dims& kernel_size, const MaxPool3dOptions& options) {
  return find_maxima("max_pool3d", 3, input, kernel_size, options, false).values;
}

ValuesIndices max_pool1d_with_indices(const Tensor& input, const Dims& kernel_size,
                                      const MaxPool1dOptions& options) {
  return find_maxima("max_pool1d", 1, input, kernel_size, options, true);
}
ValuesIndices max_pool2d_with_indices(const Tensor& input, const Dims& kernel_size,
                                      const MaxPool2dOptions& options) {
  return find_maxima("max_pool2d", 2, input, kernel_size, options, true);
}
ValuesIndices max_pool3d_with_indices(const Tensor& input, const Dims& kernel_size,
                                      const MaxPool3dOptions& options) {
  return find_maxima("max_pool3d", 3, input, kernel_size, options, true);
}

Tensor avg_pool1d(const Tensor& input, const Dims& kernel_size, const AvgPool1dOptions& options) {
  return find_means("avg_pool1d", 1, input, kernel_size, options);
}
Tensor avg_pool2d(const Tensor& input, const Dims& kernel_size, const AvgPool2dOptions& options) {
  return find_means("avg_pool2d", 2, input, kernel_size, options);
}
Tensor avg_pool3d(const Tensor& input, const Dims& kernel_size, const AvgPool3dOptions& options) {
  return find_means("avg_pool3d", 3, input, kernel_size, options);
}

Tensor adaptive_avg_pool1d(const Tensor& input, const Dims& output_size) {
  return find_adaptive_means("adaptive_avg_pool1d", 1, input, output_size);
}
Tensor adaptive_avg_pool2d(const Tensor& input, const Dims& output_size) {
  return find_adaptive_means("adaptive_avg_pool2d", 2, input, output_size);
}
Tensor adaptive_avg_pool3d(const Tensor& input, const Dims& output_size) {
  return find_adaptive_means("adaptive_avg_pool3d", 3, input, output_size);
}

Tensor adaptive_max_pool1d(const Tensor& input, const Dims& output_size) {
  return find_adaptive_maxima("adaptive_max_pool1d", 1, input, output_size, false).values;
}
Tensor adaptive_max_pool2d(const Tensor& input, const Dims& output_size) {
  return find_adaptive_maxima("adaptive_max_pool2d", 2, input, output_size, false).values;
}
Tensor adaptive_max_pool3d(const Tensor& input, const Dims& output_size) {
  return find_adaptive_maxima("adaptive_max_pool3d", 3, input, output_size, false).values;
}

ValuesIndices adaptive_max_pool1d_with_indices(const Tensor& input, const Dims& output_size) {
  return find_adaptive_maxima("adaptive_max_pool1d", 1, input, output_size, true);
}
ValuesIndices adaptive_max_pool2d_with_indices(const Tensor& input, const Dims& output_size) {
  return find_adaptive_maxima("adaptive_max_pool2d", 2, input, output_size, true);
}
ValuesIndices adaptive_max_pool3d_with_indices(const Tensor& input, const Dims& output_size) {
  return find_adaptive_maxima("adaptive_max_pool3d", 3, input, output_size, true);
}

}  // namespace nn::functional
}  // namespace kiln
