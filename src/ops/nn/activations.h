#pragma once

// The forms of activations that only ATen has.

#include <utility>

#include "kiln/tensor.h"

namespace kiln::ops {

/// `scale * elu(input, alpha)`, whose exponential takes `input * input_scale`.
Tensor scaled_elu(const Tensor& input, double alpha, double scale, double input_scale, bool inplace);
/// `prelu` with a weight that broadcasts as any operand does.
Tensor broadcast_prelu(const Tensor& input, const Tensor& weight);
/// The result of `dropout`, and whether each element was kept.
std::pair<Tensor, Tensor> dropout_with_mask(const Tensor& input, double p, bool training);

}  // namespace kiln::ops
