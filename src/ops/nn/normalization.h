#pragma once

// The normalisations, with the further results that ATen's forms have. Each is the public function of that
// name, and fills its last argument, which has no history, unless that is null.

#include "kiln/batch_norm.h"
#include "kiln/normalization.h"

namespace kiln::ops {

/// Of each group of elements that was normalised, in the dtype of the computation.
struct Statistics {
  Tensor mean;
  /// One over the root of the variance plus epsilon.
  Tensor rstd;
};

Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options,
                  Statistics* statistics);
Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double eps, Statistics* statistics);
Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                std::optional<double> eps, Statistics* statistics);
Tensor group_norm(const Tensor& input, std::int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps, Statistics* statistics);
Tensor weight_norm(const Tensor& v, const Tensor& g, std::int64_t dim, Tensor* norms);

}  // namespace kiln::ops
