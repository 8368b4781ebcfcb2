#include "kiln/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/tensor_impl.h"
#include "io/input.h"
#include "kiln/autograd.h"
#include "ops/nn/checks.h"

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

double gain_of(OpName op, std::string_view name, double negative_slope) {
  for (const char* plain : {"linear", "sigmoid", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
                            "conv_transpose2d", "conv_transpose3d"}) {
    if (name == plain) return 1;
  }
  if (name == "tanh") return 5.0 / 3;
  if (name == "relu") return std::numbers::sqrt2;
  if (name == "leaky_relu") return std::sqrt(2 / (1 + negative_slope * negative_slope));
  if (name == "selu") return 0.75;
  fail(op,
       "nonlinearity must be linear, a convolution such as conv2d, sigmoid, tanh, relu, leaky_relu or selu, "
       "got {}",
       io::excerpt(name));
}

double kaiming_deviation(OpName op, const Tensor& tensor, const KaimingOptions& options) {
  if (options.mode != "fan_in" && options.mode != "fan_out")
    fail(op, "mode must be fan_in or fan_out, got {}", io::excerpt(options.mode));
  const Fans fans = fans_of(op, tensor);
  return gain_of(op, options.nonlinearity, options.a) /
         std::sqrt(options.mode == "fan_in" ? fans.in : fans.out);
}

Tensor uniform_with_deviation(const Tensor& tensor, double deviation, const GeneratorOptions& options) {
  const double bound = std::numbers::sqrt3 * deviation;
  return uniform_(tensor, -bound, bound, options);
}

}  // namespace

double calculate_gain(std::string_view nonlinearity, double param) {
  return gain_of("calculate_gain", nonlinearity, param);
}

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

Tensor trunc_normal_(const Tensor& tensor, double mean, double std, double a, double b,
                     const GeneratorOptions& options) {
  constexpr OpName op = "trunc_normal_";
  const Dims& shape = ops::float_tensor(op, tensor).shape;
  if (!(std > 0) || !(a <= b)) fail(op, "std must be positive and a at most b, got {}, {} and {}", std, a, b);
  // Further out, erf has too few distinct values even in float64.
  constexpr double farthest = 6;
  if (!(a - mean <= farthest * std && mean - b <= farthest * std))
    fail(op, "[{}, {}] must come within {} standard deviations of the mean {}", a, b, farthest, mean);
  // In float32, one draw in 2^24 would be exactly -1 and so land on `a`, however far away that is.
  const double scale = std::numbers::sqrt2 * std;
  const Tensor values = tensor.new_empty(shape, {.dtype = float64});
  values.uniform_(std::erf((a - mean) / scale), std::erf((b - mean) / scale), options);
  const NoGradGuard no_grad;
  return tensor.copy_(values.erfinv_().mul_(scale).add_(mean).clamp_(a, b));
}

Tensor eye_(const Tensor& tensor) {
  const Dims& shape = impl(tensor, "eye_").shape;
  if (shape.size() != 2) fail("eye_", "expected a matrix, got shape {}", shape);
  const NoGradGuard no_grad;
  tensor.zero_().diagonal().fill_(1);
  return tensor;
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

Tensor orthogonal_(const Tensor& tensor, double gain, const GeneratorOptions& options) {
  constexpr OpName op = "orthogonal_";
  const Dims& shape = ops::float_tensor(op, tensor).shape;
  fans_of(op, tensor);
  if (tensor.numel() == 0) return tensor;
  const std::int64_t rows = shape[0];
  const std::int64_t columns = tensor.numel() / rows;
  const Tensor basis =
      tensor.new_empty({std::min(rows, columns), std::max(rows, columns)}, {.dtype = float64});
  basis.normal_(0, 1, options);
  for (std::int64_t i = 0; i < basis.size(0); ++i) {
    const Tensor row = basis[i];
    const Tensor earlier = basis.narrow(0, 0, i);
    // Gram-Schmidt. The second pass removes what the first one's rounding left.
    for (int pass = 0; pass < 2; ++pass) row.sub_(earlier.matmul(row).matmul(earlier));
    row.div_(row.norm());
  }
  const NoGradGuard no_grad;
  return tensor.copy_((rows <= columns ? basis : basis.t()).mul(gain).reshape(shape));
}

}  // namespace kiln::nn::init
