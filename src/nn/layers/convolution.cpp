#include "kiln/layers/convolution.h"

#include <algorithm>

#include "core/tensor_impl.h"
#include "kiln/indexing.h"
#include "nn/layers/shared.h"

namespace kiln::nn {
namespace {

/// [first, second / groups, kernel...], with its initial values.
[[gnu::cold]] Tensor convolution_weight(OpName op, int axes, std::int64_t in_channels,
                                        std::int64_t out_channels, const Dims& kernel_size,
                                        std::int64_t groups, bool is_transposed) {
  checked_size(op, "in_channels", in_channels);
  checked_size(op, "out_channels", out_channels);
  if (groups < 1 || in_channels % groups != 0 || out_channels % groups != 0) {
    fail(op, "groups must be positive and divide both counts of channels, got {} for {} and {}", groups,
         in_channels, out_channels);
  }
  Dims shape = checked_axes(op, "kernel_size", kernel_size, axes, 1);
  shape.insert(0, (is_transposed ? out_channels : in_channels) / groups);
  const std::int64_t fan_in = checked_numel(op, shape);
  shape.insert(0, is_transposed ? in_channels : out_channels);
  return uniform_for_fan_in(shape, fan_in);
}

Tensor convolution_bias(bool is_wanted, std::int64_t out_channels, const Tensor& weight) {
  if (!is_wanted) return {};
  return uniform_for_fan_in(out_channels, weight.numel() / std::max<std::int64_t>(weight.size(0), 1));
}

/// ", name=(1, 2)", unless all of the sizes are the usual one.
[[gnu::cold]] std::string unusual_sizes(std::string_view name, const Dims& sizes, std::int64_t usual) {
  if (std::count(sizes.begin(), sizes.end(), usual) == sizes.size()) return {};
  return fmt::format(", {}={}", name, python_tuple(sizes));
}

[[gnu::cold]] std::string describe_convolution(std::int64_t in_channels, std::int64_t out_channels,
                                               const Tensor& weight, const Tensor& bias, const Dims& stride,
                                               std::string_view sizes, std::int64_t groups) {
  const Dims kernel(std::span(weight.shape().begin() + 2, weight.shape().end()));
  std::string text = fmt::format("{}, {}, kernel_size={}, stride={}{}", in_channels, out_channels,
                                 python_tuple(kernel), python_tuple(stride), sizes);
  if (groups != 1) text += fmt::format(", groups={}", groups);
  if (!bias.defined()) text += ", bias=False";
  return text;
}

}  // namespace

[[gnu::cold]] ConvNd::ConvNd(const char* name, int axes, std::int64_t in_channels, std::int64_t out_channels,
                             const Dims& kernel_size, const Options& options)
    : weight(register_parameter("weight", convolution_weight(name, axes, in_channels, out_channels,
                                                             kernel_size, options.groups, false))),
      bias(register_parameter("bias", convolution_bias(options.bias, out_channels, weight))),
      options_{.stride = checked_axes(name, "stride", options.stride, axes, 1),
               .dilation = checked_axes(name, "dilation", options.dilation, axes, 1),
               .groups = options.groups},
      padding_(options.padding),
      padding_mode_(checked_choice(name, "padding_mode", options.padding_mode,
                                   {"zeros", "reflect", "replicate", "circular"})) {
  if (!padding_.is_same()) {
    padding_ = checked_axes(name, "padding", padding_.sizes(), axes, 0);
  } else if (options_.stride != Dims::filled(axes, 1)) {
    fail(name, "padding 'same' needs a stride of 1, got {}", options.stride);
  }
  if (padding_mode_ == "zeros") options_.padding = padding_;
}

Tensor ConvNd::forward(const Tensor& input) const {
  const int axes = options_.stride.size();
  const auto convolve = axes == 1 ? conv1d : axes == 2 ? conv2d : conv3d;
  if (padding_mode_ == "zeros") return convolve(input, weight, bias, options_);
  Dims amounts;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const std::int64_t both = padding_.is_same() ? options_.dilation[axis] * (weight.size(axis + 2) - 1)
                                                 : 2 * padding_.sizes()[axis];
    amounts.push_back(both / 2);
    amounts.push_back(both - both / 2);
  }
  return convolve(pad(input, amounts, padding_mode_), weight, bias, options_);
}

[[gnu::cold]] std::string ConvNd::extra_repr() const {
  std::string sizes = padding_.is_same() ? ", padding=same" : unusual_sizes("padding", padding_.sizes(), 0);
  sizes += unusual_sizes("dilation", options_.dilation, 1);
  std::string text = describe_convolution(weight.size(1) * options_.groups, weight.size(0), weight, bias,
                                          options_.stride, sizes, options_.groups);
  if (padding_mode_ != "zeros") text += fmt::format(", padding_mode={}", padding_mode_);
  return text;
}

[[gnu::cold]] ConvTransposeNd::ConvTransposeNd(const char* name, int axes, std::int64_t in_channels,
                                               std::int64_t out_channels, const Dims& kernel_size,
                                               const Options& options)
    : weight(register_parameter("weight", convolution_weight(name, axes, in_channels, out_channels,
                                                             kernel_size, options.groups, true))),
      bias(register_parameter("bias", convolution_bias(options.bias, out_channels, weight))),
      name_(name),
      options_{.stride = checked_axes(name, "stride", options.stride, axes, 1),
               .padding = checked_axes(name, "padding", options.padding, axes, 0),
               .output_padding = checked_axes(name, "output_padding", options.output_padding, axes, 0),
               .groups = options.groups,
               .dilation = checked_axes(name, "dilation", options.dilation, axes, 1)} {}

Tensor ConvTransposeNd::forward(const Tensor& input) const { return forward(input, {}); }

Tensor ConvTransposeNd::forward(const Tensor& input, const Dims& output_size) const {
  const int axes = options_.stride.size();
  const auto convolve = axes == 1 ? conv_transpose1d : axes == 2 ? conv_transpose2d : conv_transpose3d;
  const Dims& shape = impl(input, name_).shape;
  // The function refuses an input of too few dimensions.
  if (output_size.empty() || shape.size() <= axes) return convolve(input, weight, bias, options_);
  if (output_size.size() != axes && output_size.size() != shape.size())
    fail(name_, "output_size must have {} or {} sizes, got {}", axes, shape.size(), output_size);
  ConvTransposeOptions options = options_;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = options.stride[axis];
    const std::int64_t least =
        checked_add(name_, checked_multiply(name_, input.size(axis - axes) - 1, stride),
                    options.dilation[axis] * (weight.size(axis + 2) - 1) + 1 - 2 * options.padding[axis]);
    const std::int64_t wanted = output_size[output_size.size() - axes + axis];
    if (wanted < least || wanted - stride >= least) {
      fail(name_, "for an input of shape {}, axis {} of output_size must be between {} and {}, got {}", shape,
           axis, least, least + stride - 1, output_size);
    }
    options.output_padding[axis] = wanted - least;
  }
  return convolve(input, weight, bias, options);
}

[[gnu::cold]] std::string ConvTransposeNd::extra_repr() const {
  std::string sizes = unusual_sizes("padding", options_.padding, 0);
  sizes += unusual_sizes("dilation", options_.dilation, 1);
  sizes += unusual_sizes("output_padding", options_.output_padding, 0);
  return describe_convolution(weight.size(0), weight.size(1) * options_.groups, weight, bias, options_.stride,
                              sizes, options_.groups);
}

}  // namespace kiln::nn
