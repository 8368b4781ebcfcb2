#pragma once

// Initial values for parameters, as in `torch.nn.init`. Each works in place, records no gradient, and returns
// the tensor.

#include <optional>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln::nn::init {

struct KaimingOptions {
  /// The negative slope of "leaky_relu".
  double a = 0;
  /// "fan_in" keeps the variance of the activations, and "fan_out" that of the gradients.
  std::string_view mode = "fan_in";
  /// One that `calculate_gain` takes.
  std::string_view nonlinearity = "leaky_relu";
  std::optional<Generator> generator{};
};

/// The factor that keeps the variance through a nonlinearity: "linear", a convolution such as "conv2d",
/// "sigmoid", "tanh", "relu", "selu", or "leaky_relu", whose negative slope is `param`.
KILN_API double calculate_gain(std::string_view nonlinearity, double param = 0.01);

KILN_API Tensor constant_(const Tensor& tensor, Scalar value);
inline Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
inline Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }
KILN_API Tensor uniform_(const Tensor& tensor, double a = 0, double b = 1,
                         const GeneratorOptions& options = {});
KILN_API Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1,
                        const GeneratorOptions& options = {});
/// Normal values that lie between `a` and `b`, which are values and not multiples of `std`.
KILN_API Tensor trunc_normal_(const Tensor& tensor, double mean = 0, double std = 1, double a = -2,
                              double b = 2, const GeneratorOptions& options = {});
/// Ones on a matrix's diagonal, and zeros elsewhere.
KILN_API Tensor eye_(const Tensor& tensor);

// These take a weight of shape [out, in, ...].
KILN_API Tensor xavier_uniform_(const Tensor& tensor, double gain = 1, const GeneratorOptions& options = {});
KILN_API Tensor xavier_normal_(const Tensor& tensor, double gain = 1, const GeneratorOptions& options = {});
KILN_API Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {});
KILN_API Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {});
/// Makes the rows orthonormal, or the columns if they are fewer, and multiplies by `gain`.
KILN_API Tensor orthogonal_(const Tensor& tensor, double gain = 1, const GeneratorOptions& options = {});

}  // namespace kiln::nn::init
