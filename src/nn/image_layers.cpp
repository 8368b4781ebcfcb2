// Convolution, batch norm and pooling.

#include "core/tensor_impl.h"
#include "kiln/batch_norm.h"
#include "nn/layers.h"

namespace kiln::nn {
namespace {

/// The height and the width, from one number or a pair.
Dims checked_pair(OpName op, std::string_view name, const Dims& values, std::int64_t least) {
  if (values.empty() || values.size() > 2 || values[0] < least || values.back() < least)
    fail(op, "{} must be one or two numbers of at least {}, got {}", name, least, values);
  return {values[0], values.back()};
}

/// "3" or "(3, 2)", as it was given.
std::string python_size(const Dims& values) {
  return values.size() == 1 ? std::to_string(values[0]) : python_tuple(values);
}

Conv2dOptions checked_options(const Conv2d::Options& options) {
  constexpr OpName op = "Conv2d";
  Conv2dOptions checked{.stride = checked_pair(op, "stride", options.stride, 1),
                        .padding = options.padding,
                        .dilation = checked_pair(op, "dilation", options.dilation, 1),
                        .groups = options.groups};
  if (!options.padding.is_same()) {
    checked.padding = checked_pair(op, "padding", options.padding.sizes(), 0);
  } else if (checked.stride != Dims{1, 1}) {
    fail(op, "padding 'same' needs a stride of 1, got {}", options.stride);
  }
  return checked;
}

template <class Options>
Options checked_pooling(OpName op, const Dims& kernel_size, Options options) {
  checked_pair(op, "kernel_size", kernel_size, 1);
  if (options.stride.empty()) options.stride = kernel_size;
  checked_pair(op, "stride", options.stride, 1);
  checked_pair(op, "padding", options.padding, 0);
  return options;
}

template <class Options>
std::string describe_pooling(const Dims& kernel_size, const Options& options) {
  return fmt::format("kernel_size={}, stride={}, padding={}", python_size(kernel_size),
                     python_size(options.stride), python_size(options.padding));
}

}  // namespace

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
               const Options& options)
    : weight(register_parameter("weight", {})),
      bias(register_parameter("bias", {})),
      options_(checked_options(options)) {
  constexpr OpName op = "Conv2d";
  checked_size(op, "in_channels", in_channels);
  checked_size(op, "out_channels", out_channels);
  if (options.groups < 1 || in_channels % options.groups != 0 || out_channels % options.groups != 0) {
    fail(op, "groups must be positive and divide both counts of channels, got {} for {} and {}",
         options.groups, in_channels, out_channels);
  }
  const Dims kernel = checked_pair(op, "kernel_size", kernel_size, 1);
  Dims shape{in_channels / options.groups, kernel[0], kernel[1]};
  const std::int64_t fan_in = checked_numel(op, shape);
  shape.insert(0, out_channels);
  weight = uniform_for_fan_in(shape, fan_in).requires_grad_();
  if (options.bias) bias = uniform_for_fan_in(out_channels, fan_in).requires_grad_();
}

Tensor Conv2d::forward(const Tensor& input) const {
  return functional::conv2d(input, weight, bias, options_);
}

std::string Conv2d::extra_repr() const {
  std::string text =
      fmt::format("{}, {}, kernel_size={}, stride={}", weight.size(1) * options_.groups, weight.size(0),
                  python_tuple({weight.size(2), weight.size(3)}), python_tuple(options_.stride));
  if (options_.padding.is_same()) {
    text += ", padding=same";
  } else if (options_.padding.sizes() != Dims{0, 0}) {
    text += ", padding=" + python_tuple(options_.padding.sizes());
  }
  if (options_.dilation != Dims{1, 1}) text += ", dilation=" + python_tuple(options_.dilation);
  if (options_.groups != 1) text += fmt::format(", groups={}", options_.groups);
  return bias.defined() ? text : text + ", bias=False";
}

BatchNorm2d::BatchNorm2d(std::int64_t num_features, const Options& options)
    : weight(register_parameter("weight", {})),
      bias(register_parameter("bias", {})),
      running_mean(register_buffer("running_mean", {})),
      running_var(register_buffer("running_var", {})),
      num_batches_tracked(register_buffer("num_batches_tracked", {})),
      num_features_(checked_size("BatchNorm2d", "num_features", num_features)),
      options_(options) {
  if (options.affine) {
    weight = ones(num_features, {.requires_grad = true});
    bias = zeros(num_features, {.requires_grad = true});
  }
  if (options.track_running_stats) {
    running_mean = zeros(num_features);
    running_var = ones(num_features);
    num_batches_tracked = zeros({}, {.dtype = int64});
  }
}

Tensor BatchNorm2d::forward(const Tensor& input, const Tensor& residual) const {
  const Dims& shape = impl(input, "BatchNorm2d").shape;
  if (shape.size() != 4 || shape[1] != num_features_)
    fail("BatchNorm2d", "expected an input of shape [N, {}, H, W], got {}", num_features_, shape);
  const bool has_statistics = running_mean.defined();
  return functional::batch_norm(input, running_mean, running_var, weight, bias,
                                {.training = is_training() || !has_statistics,
                                 .momentum = has_statistics ? options_.momentum : 0.0,
                                 .eps = options_.eps,
                                 .residual = residual,
                                 .relu = options_.relu,
                                 .num_batches_tracked = is_training() ? num_batches_tracked : Tensor()});
}

std::string BatchNorm2d::extra_repr() const {
  const std::string momentum = options_.momentum ? fmt::format("{}", *options_.momentum) : "None";
  return fmt::format("{}, eps={}, momentum={}, affine={}, track_running_stats={}{}", num_features_,
                     options_.eps, momentum, python_bool(options_.affine),
                     python_bool(options_.track_running_stats), options_.relu ? ", relu=True" : "");
}

MaxPool2d::MaxPool2d(const Dims& kernel_size, const Options& options)
    : kernel_size_(kernel_size), options_(checked_pooling("MaxPool2d", kernel_size, options)) {}

Tensor MaxPool2d::forward(const Tensor& input) const {
  return functional::max_pool2d(input, kernel_size_, options_);
}

std::string MaxPool2d::extra_repr() const {
  return fmt::format("{}, dilation={}, ceil_mode={}", describe_pooling(kernel_size_, options_),
                     python_size(options_.dilation), python_bool(options_.ceil_mode));
}

AvgPool2d::AvgPool2d(const Dims& kernel_size, const Options& options)
    : kernel_size_(kernel_size), options_(checked_pooling("AvgPool2d", kernel_size, options)) {}

Tensor AvgPool2d::forward(const Tensor& input) const {
  return functional::avg_pool2d(input, kernel_size_, options_);
}

std::string AvgPool2d::extra_repr() const { return describe_pooling(kernel_size_, options_); }

AdaptiveAvgPool2d::AdaptiveAvgPool2d(const Dims& output_size) : output_size_(output_size) {
  checked_pair("AdaptiveAvgPool2d", "output_size", output_size, 0);
}

Tensor AdaptiveAvgPool2d::forward(const Tensor& input) const {
  return functional::adaptive_avg_pool2d(input, output_size_);
}

std::string AdaptiveAvgPool2d::extra_repr() const { return "output_size=" + python_size(output_size_); }

}  // namespace kiln::nn
