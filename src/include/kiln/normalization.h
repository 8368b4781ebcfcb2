#pragma once

// More normalisations, as in `torch.nn.functional`. They are also visible as `kiln::NAME`. A weight or a bias
// may be undefined; it has the input's dtype or, for a half type, float32.

#include <cstdint>
#include <optional>

#include "kiln/tensor.h"

namespace kiln {

struct InstanceNormOptions {
  /// Normalises by the input's own statistics, and moves the running ones, if any, towards them.
  bool use_input_stats = true;
  double momentum = 0.1;
  double eps = 1e-5;
};

namespace nn::functional {

/// Normalises each of `num_groups` groups of channels in each sample of [N, C, ...]. The parameters are [C].
KILN_API Tensor group_norm(const Tensor& input, std::int64_t num_groups, const Tensor& weight = {},
                           const Tensor& bias = {}, double eps = 1e-5);
/// Normalises each channel of each sample of [N, C, ...]. The other tensors are [C].
KILN_API Tensor instance_norm(const Tensor& input, const Tensor& running_mean = {},
                              const Tensor& running_var = {}, const Tensor& weight = {},
                              const Tensor& bias = {}, const InstanceNormOptions& options = {});
/// Divides by the root mean square over the last dimensions, which must be `normalized_shape`, then scales.
/// By default, `eps` is the machine epsilon of the dtype in which it computes.
KILN_API Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                         std::optional<double> eps = {});
/// PyTorch's `_weight_norm`: `v` with each slice along `dim` scaled to the length in `g`. A `dim` of -1
/// scales `v` as a whole.
KILN_API Tensor weight_norm(const Tensor& v, const Tensor& g, std::int64_t dim = 0);

}  // namespace nn::functional

using nn::functional::group_norm;
using nn::functional::instance_norm;
using nn::functional::rms_norm;
using nn::functional::weight_norm;

}  // namespace kiln
