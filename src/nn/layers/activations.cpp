#include "kiln/layers/activations.h"

#include "core/tensor_impl.h"
#include "kiln/creation.h"
#include "nn/layers/shared.h"

namespace kiln::nn {

[[gnu::cold]] detail::Activation::Activation(Kind kind, bool inplace, Scalar first, Scalar second)
    : kind_(kind), inplace_(inplace), first_(first), second_(second) {
  if (kind == Kind::hardtanh && !(first.to<double>() < second.to<double>()))
    fail("Hardtanh", "min_val must be less than max_val, got {} and {}", first, second);
}

Tensor detail::Activation::forward(const Tensor& input) const {
  const auto number = first_.to<double>();
  switch (kind_) {
    case Kind::relu:
      return inplace_ ? input.relu_() : input.relu();
    case Kind::relu6:
      return relu6(input, inplace_);
    case Kind::leaky_relu:
      return leaky_relu(input, number, inplace_);
    case Kind::elu:
      return elu(input, number, inplace_);
    case Kind::selu:
      return selu(input, inplace_);
    case Kind::celu:
      return celu(input, number, inplace_);
    case Kind::silu:
      return silu(input, inplace_);
    case Kind::mish:
      return mish(input, inplace_);
    case Kind::sigmoid:
      return input.sigmoid();
    case Kind::logsigmoid:
      return logsigmoid(input);
    case Kind::tanh:
      return input.tanh();
    case Kind::hardtanh:
      return hardtanh(input, first_, second_, inplace_);
    case Kind::hardsigmoid:
      return hardsigmoid(input, inplace_);
    case Kind::hardswish:
      return hardswish(input, inplace_);
    case Kind::softplus:
      return softplus(input, number, second_.to<double>());
    case Kind::softsign:
      return softsign(input);
    case Kind::threshold:
      return threshold(input, first_, second_, inplace_);
    case Kind::hardshrink:
      return hardshrink(input, number);
    case Kind::softshrink:
      return softshrink(input, number);
    case Kind::tanhshrink:
      return tanhshrink(input);
    case Kind::glu:
      return glu(input, first_.to<std::int64_t>());
    case Kind::softmax:
      return input.softmax(first_.to<std::int64_t>());
    case Kind::log_softmax:
      return input.log_softmax(first_.to<std::int64_t>());
    case Kind::softmin:
      return softmin(input, first_.to<std::int64_t>());
    case Kind::softmax2d:
      break;
  }
  const Dims& shape = impl(input, "Softmax2d").shape;
  if (shape.size() != 3 && shape.size() != 4)
    fail("Softmax2d", "expected an input of shape [N, C, H, W] or [C, H, W], got {}", shape);
  return input.softmax(-3);
}

[[gnu::cold]] std::string detail::Activation::extra_repr() const {
  const char* form = "";
  switch (kind_) {
    case Kind::leaky_relu:
      form = "negative_slope={}";
      break;
    case Kind::elu:
    case Kind::celu:
      form = "alpha={}";
      break;
    case Kind::hardtanh:
      form = "min_val={}, max_val={}";
      break;
    case Kind::softplus:
      form = "beta={}, threshold={}";
      break;
    case Kind::threshold:
      form = "threshold={}, value={}";
      break;
    case Kind::hardshrink:
    case Kind::softshrink:
      form = "{}";
      break;
    case Kind::glu:
    case Kind::softmax:
    case Kind::log_softmax:
    case Kind::softmin:
      form = "dim={}";
      break;
    case Kind::hardsigmoid:
    case Kind::hardswish:
      // PyTorch leaves out their `inplace`.
      return {};
    default:
      break;
  }
  std::string text = fmt::format(fmt::runtime(form), kiln::to_string(first_), kiln::to_string(second_));
  if (inplace_) text += text.empty() ? "inplace=True" : ", inplace=True";
  return text;
}

[[gnu::cold]] GELU::GELU(const Options& options)
    : approximate_(checked_choice("GELU", "approximate", options.approximate, {"none", "tanh"})) {}
Tensor GELU::forward(const Tensor& input) const { return gelu(input, {.approximate = approximate_}); }
[[gnu::cold]] std::string GELU::extra_repr() const { return fmt::format("approximate='{}'", approximate_); }

[[gnu::cold]] PReLU::PReLU(std::int64_t num_parameters, double init)
    : weight(register_parameter("weight",
                                full(checked_size("PReLU", "num_parameters", num_parameters), init))) {}
Tensor PReLU::forward(const Tensor& input) const { return prelu(input, weight); }
[[gnu::cold]] std::string PReLU::extra_repr() const {
  return fmt::format("num_parameters={}", weight.numel());
}

}  // namespace kiln::nn
