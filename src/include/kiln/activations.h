#pragma once

// Activations and dropout, as in `torch.nn.functional`. They are also visible as `kiln::NAME`.

#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/elementwise.h"
#include "kiln/tensor.h"

namespace kiln {

struct GeluOptions {
  /// "none" or "tanh".
  std::string_view approximate = "none";
};

namespace nn::functional {

using kiln::relu;
using kiln::sigmoid;
using kiln::tanh;

KILN_API Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01, bool inplace = false);
/// `leaky_relu` with learned slopes: one for all, or one for each channel along dimension 1.
KILN_API Tensor prelu(const Tensor& input, const Tensor& weight);
KILN_API Tensor relu6(const Tensor& input, bool inplace = false);
KILN_API Tensor hardtanh(const Tensor& input, Scalar min_val = -1, Scalar max_val = 1, bool inplace = false);
KILN_API Tensor hardsigmoid(const Tensor& input, bool inplace = false);
KILN_API Tensor hardswish(const Tensor& input, bool inplace = false);
/// `value` wherever the input is at most `threshold`.
KILN_API Tensor threshold(const Tensor& input, Scalar threshold, Scalar value, bool inplace = false);
KILN_API Tensor hardshrink(const Tensor& input, double lambd = 0.5);
KILN_API Tensor softshrink(const Tensor& input, double lambd = 0.5);

KILN_API Tensor gelu(const Tensor& input, const GeluOptions& options = {});
KILN_API Tensor silu(const Tensor& input, bool inplace = false);
KILN_API Tensor mish(const Tensor& input, bool inplace = false);
KILN_API Tensor elu(const Tensor& input, double alpha = 1, bool inplace = false);
KILN_API Tensor selu(const Tensor& input, bool inplace = false);
KILN_API Tensor celu(const Tensor& input, double alpha = 1, bool inplace = false);
/// `log(1 + exp(beta * input)) / beta`, and the input itself where `beta * input` exceeds `threshold`.
KILN_API Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);
KILN_API Tensor logsigmoid(const Tensor& input);
KILN_API Tensor softsign(const Tensor& input);
KILN_API Tensor tanhshrink(const Tensor& input);
/// The first half along `dim`, times the sigmoid of the second.
KILN_API Tensor glu(const Tensor& input, std::int64_t dim = -1);
/// The softmax of `-input`.
KILN_API Tensor softmin(const Tensor& input, std::int64_t dim, std::optional<DType> dtype = {});

/// Zeroes each element with probability `p`, and divides the others by `1 - p`.
KILN_API Tensor dropout(const Tensor& input, double p = 0.5, bool training = true, bool inplace = false);
/// The same for whole channels of an input of shape [N, C, ...].
KILN_API Tensor feature_dropout(const Tensor& input, double p = 0.5, bool training = true,
                                bool inplace = false);

}  // namespace nn::functional

using nn::functional::celu;
using nn::functional::dropout;
using nn::functional::elu;
using nn::functional::feature_dropout;
using nn::functional::gelu;
using nn::functional::glu;
using nn::functional::hardshrink;
using nn::functional::hardsigmoid;
using nn::functional::hardswish;
using nn::functional::hardtanh;
using nn::functional::leaky_relu;
using nn::functional::logsigmoid;
using nn::functional::mish;
using nn::functional::prelu;
using nn::functional::relu6;
using nn::functional::selu;
using nn::functional::silu;
using nn::functional::softmin;
using nn::functional::softplus;
using nn::functional::softshrink;
using nn::functional::softsign;
using nn::functional::tanhshrink;
using nn::functional::threshold;

}  // namespace kiln
