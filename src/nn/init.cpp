#include "kiln/init.h"

#include <cmath>
#include <numbers>

#include "core/tensor_impl.h"
#include "io/input.h"
#include "kiln/autograd.h"

namespace kiln::nn::init {
namespace {

/// How many inputs feed one output, and how many outputs one input feeds.
struct Fans {
  double in = 1;
  double out = 1;
};

Fans fans_of(OpName op, const Tensor& tensor) {
  const Dims& shape = impl(tensor, op).shape;
  if (shape.size() < 2) fail(op, "a weight has at least two dimensions, got shape {}", shape);
  if (tensor.numel() == 0) return {};
  const auto count = static_cast<double>(tensor.numel());
  return {count / static_cast<double>(shape[0]), count / static_cast<double>(shape[1])};
}

double xavier_deviation(OpName op, const Tensor& tensor, double gain) {
  const Fans fans = fans_of(op, tensor);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double gain_of(OpName op, const KaimingOptions& options) {
  const std::string_view name = options.nonlinearity;
  if (name == "linear" || name == "conv2d" || name == "sigmoid") return 1;
  if (name == "tanh") return 5.0 / 3;
  if (name == "relu") return std::numbers::sqrt2;
  if (name == "leaky_relu") return std::sqrt(2 / (1 + options.a * options.a));
  if (name == "selu") return 0.75;
  fail(op, "nonlinearity must be linear, conv2d, sigmoid, tanh, relu, leaky_relu or selu, got {}",
       io::excerpt(name));
}

double kaiming_deviation(OpName op, const Tensor& tensor, const KaimingOptions& options) {
  if (options.mode != "fan_in" && options.mode != "fan_out")
    fail(op, "mode must be fan_in or fan_out, got {}", io::excerpt(options.mode));
  const Fans fans = fans_of(op, tensor);
  return gain_of(op, options) / std::sqrt(options.mode == "fan_in" ? fans.in : fans.out);
}

Tensor uniform_with_deviation(const Tensor& tensor, double deviation, const GeneratorOptions& options) {
  const double bound = std::numbers::sqrt3 * deviation;
  return uniform_(tensor, -bound, bound, options);
}

}  // namespace

Tensor constant_(const Tensor& tensor, Scalar value) {
  const NoGradGuard no_grad;
  return tensor.fill_(value);
}

Tensor uniform_(const Tensor& tensor, double a, double b, const GeneratorOptions& options) {
  const NoGradGuard no_grad;
  return tensor.uniform_(a, b, options);
}

Tensor normal_(const Tensor& tensor, double mean, double std, const GeneratorOptions& options) {
  const NoGradGuard no_grad;
  return tensor.normal_(mean, std, options);
}

Tensor xavier_uniform_(const Tensor& tensor, double gain, const GeneratorOptions& options) {
  return uniform_with_deviation(tensor, xavier_deviation("xavier_uniform_", tensor, gain), options);
}

Tensor xavier_normal_(const Tensor& tensor, double gain, const GeneratorOptions& options) {
  return normal_(tensor, 0, xavier_deviation("xavier_normal_", tensor, gain), options);
}

Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options) {
  return uniform_with_deviation(tensor, kaiming_deviation("kaiming_uniform_", tensor, options),
                                {options.generator});
}

Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options) {
  return normal_(tensor, 0, kaiming_deviation("kaiming_normal_", tensor, options), {options.generator});
}

}  // namespace kiln::nn::init
