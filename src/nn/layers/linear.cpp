#include "kiln/layers/linear.h"

#include "nn/layers/shared.h"

namespace kiln::nn {

[[gnu::cold]] Linear::Linear(std::int64_t in_features, std::int64_t out_features, const Options& options)
    : weight(register_parameter("weight", {})), bias(register_parameter("bias", {})) {
  checked_size("Linear", "in_features", in_features);
  checked_size("Linear", "out_features", out_features);
  weight = uniform_for_fan_in({out_features, in_features}, in_features);
  if (options.bias) bias = uniform_for_fan_in(out_features, in_features);
}

Tensor Linear::forward(const Tensor& input) const { return linear(input, weight, bias); }

[[gnu::cold]] std::string Linear::extra_repr() const {
  return fmt::format("in_features={}, out_features={}, bias={}", weight.size(1), weight.size(0),
                     python_bool(bias.defined()));
}

[[gnu::cold]] Bilinear::Bilinear(std::int64_t in1_features, std::int64_t in2_features,
                                 std::int64_t out_features, const Options& options)
    : weight(register_parameter("weight", {})), bias(register_parameter("bias", {})) {
  checked_positive("Bilinear", "in1_features", in1_features);
  checked_size("Bilinear", "in2_features", in2_features);
  checked_size("Bilinear", "out_features", out_features);
  weight = uniform_for_fan_in({out_features, in1_features, in2_features}, in1_features);
  if (options.bias) bias = uniform_for_fan_in(out_features, in1_features);
}

[[gnu::cold]] std::string Bilinear::extra_repr() const {
  return fmt::format("in1_features={}, in2_features={}, out_features={}, bias={}", weight.size(1),
                     weight.size(2), weight.size(0), python_bool(bias.defined()));
}

}  // namespace kiln::nn
