#pragma once

// Clipping gradients, as `torch.nn.utils` does; see docs/optimizers.md. Each launch takes many tensors, the
// host does not wait, and a graph can capture it. Parameters without a gradient are passed over.

#include "kiln/tensor.h"

namespace kiln::nn::utils {

/// Scales the gradients so that their norm, taken as one vector, is at most `max_norm`, and returns the norm
/// that they had. A norm that is not finite spoils them, unless `error_if_nonfinite`, which waits for the
/// device and throws before any has changed.
KILN_API Tensor clip_grad_norm_(TensorList parameters, double max_norm, double norm_type = 2,
                                bool error_if_nonfinite = false);

/// Clamps each element of the gradients to [-clip_value, clip_value]. NaN stays.
KILN_API void clip_grad_value_(TensorList parameters, double clip_value);

/// The norm of the tensors themselves, taken as one vector. `norm_type` may be infinite, but not 0. The
/// result is 0-dim, on the first tensor's device, and float32 unless one of them is float64.
KILN_API Tensor get_total_norm(TensorList tensors, double norm_type = 2, bool error_if_nonfinite = false);

/// The second half of `clip_grad_norm_`, for a norm of your own, such as one that is summed over ranks.
KILN_API void clip_grads_with_norm_(TensorList parameters, double max_norm, const Tensor& total_norm);

}  // namespace kiln::nn::utils
