#include "kiln/layers/pooling.h"

#include <cmath>

#include "nn/layers/shared.h"

namespace kiln::nn {
namespace {

template <class Function>
Function for_axes(int axes, Function one, Function two, Function three) {
  return axes == 1 ? one : axes == 2 ? two : three;
}

/// Returns the stride. The sizes are kept as they were given, since they are printed so.
const Dims& checked_window(OpName op, int axes, const Dims& kernel_size, const Dims& stride,
                           const Dims& padding) {
  checked_axes(op, "kernel_size", kernel_size, axes, 1);
  checked_axes(op, "padding", padding, axes, 0);
  if (stride.empty()) return kernel_size;
  checked_axes(op, "stride", stride, axes, 1);
  return stride;
}

[[gnu::cold]] std::string describe_window(std::string (*show)(const Dims&), const Dims& kernel_size,
                                          const Dims& stride, const Dims& padding) {
  return fmt::format("kernel_size={}, stride={}, padding={}", show(kernel_size), show(stride), show(padding));
}

}  // namespace

[[gnu::cold]] MaxPoolNd::MaxPoolNd(const char* name, int axes, const Dims& kernel_size,
                                   const Options& options)
    : axes_(axes), kernel_size_(kernel_size), options_(options) {
  options_.stride = checked_window(name, axes, kernel_size, options.stride, options.padding);
  checked_axes(name, "dilation", options.dilation, axes, 1);
}

Tensor MaxPoolNd::forward(const Tensor& input) const {
  return for_axes(axes_, max_pool1d, max_pool2d, max_pool3d)(input, kernel_size_, options_);
}

ValuesIndices MaxPoolNd::forward_with_indices(const Tensor& input) const {
  const auto pool =
      for_axes(axes_, max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices);
  return pool(input, kernel_size_, options_);
}

[[gnu::cold]] std::string MaxPoolNd::extra_repr() const {
  return fmt::format("{}, dilation={}, ceil_mode={}",
                     describe_window(python_size, kernel_size_, options_.stride, options_.padding),
                     python_size(options_.dilation), python_bool(options_.ceil_mode));
}

[[gnu::cold]] AvgPoolNd::AvgPoolNd(const char* name, int axes, const Dims& kernel_size,
                                   const Options& options)
    : axes_(axes), kernel_size_(kernel_size), options_(options) {
  options_.stride = checked_window(name, axes, kernel_size, options.stride, options.padding);
}

Tensor AvgPoolNd::forward(const Tensor& input) const {
  return for_axes(axes_, avg_pool1d, avg_pool2d, avg_pool3d)(input, kernel_size_, options_);
}

[[gnu::cold]] std::string AvgPoolNd::extra_repr() const {
  return describe_window(axes_ == 1 ? python_tuple : python_size, kernel_size_, options_.stride,
                         options_.padding);
}

[[gnu::cold]] AdaptiveAvgPoolNd::AdaptiveAvgPoolNd(const char* name, int axes, const Dims& output_size)
    : axes_(axes), output_size_(output_size) {
  checked_axes(name, "output_size", output_size, axes, 0);
}

Tensor AdaptiveAvgPoolNd::forward(const Tensor& input) const {
  return for_axes(axes_, adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)(input, output_size_);
}

[[gnu::cold]] std::string AdaptiveAvgPoolNd::extra_repr() const {
  return "output_size=" + python_size(output_size_);
}

[[gnu::cold]] AdaptiveMaxPoolNd::AdaptiveMaxPoolNd(const char* name, int axes, const Dims& output_size)
    : axes_(axes), output_size_(output_size) {
  checked_axes(name, "output_size", output_size, axes, 0);
}

Tensor AdaptiveMaxPoolNd::forward(const Tensor& input) const {
  return for_axes(axes_, adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d)(input, output_size_);
}

ValuesIndices AdaptiveMaxPoolNd::forward_with_indices(const Tensor& input) const {
  const auto pool = for_axes(axes_, adaptive_max_pool1d_with_indices, adaptive_max_pool2d_with_indices,
                             adaptive_max_pool3d_with_indices);
  return pool(input, output_size_);
}

[[gnu::cold]] std::string AdaptiveMaxPoolNd::extra_repr() const {
  return "output_size=" + python_size(output_size_);
}

[[gnu::cold]] LPPoolNd::LPPoolNd(const char* name, int axes, Scalar norm_type, const Dims& kernel_size,
                                 const Options& options)
    : axes_(axes), norm_type_(norm_type), kernel_size_(kernel_size), options_(options) {
  checked_window(name, axes, kernel_size, options.stride, 0);
  if (norm_type.to<double>() == 0) fail(name, "norm_type must not be 0");
}

Tensor LPPoolNd::forward(const Tensor& input) const {
  const auto order = norm_type_.to<double>();
  if (std::isinf(order)) {
    const Tensor greatest = for_axes(axes_, max_pool1d, max_pool2d, max_pool3d)(
        order > 0 ? input.abs() : input.abs().neg(), kernel_size_,
        {.stride = options_.stride, .ceil_mode = options_.ceil_mode});
    return order > 0 ? greatest : greatest.neg();
  }
  const Tensor means = for_axes(axes_, avg_pool1d, avg_pool2d, avg_pool3d)(
      input.pow(order), kernel_size_, {.stride = options_.stride, .ceil_mode = options_.ceil_mode});
  double count = 1;
  for (int axis = 0; axis < axes_; ++axis)
    count *= static_cast<double>(kernel_size_[axis % kernel_size_.size()]);
  // The root's derivative is infinite at 0, and this choice gives such a window no gradient.
  return means.masked_fill(means.eq(0), 0).mul(count).pow(1 / order);
}

[[gnu::cold]] std::string LPPoolNd::extra_repr() const {
  return fmt::format("norm_type={}, kernel_size={}, stride={}, ceil_mode={}", kiln::to_string(norm_type_),
                     python_size(kernel_size_),
                     options_.stride.empty() ? "None" : python_size(options_.stride),
                     python_bool(options_.ceil_mode));
}

}  // namespace kiln::nn
