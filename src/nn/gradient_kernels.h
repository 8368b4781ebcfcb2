#pragma once

// The launches that take many gradients at once; see templates/total_norm.h and templates/gradients.h. The
// tensors may have any floating-point dtypes, devices and layouts.

#include <vector>

#include "core/errors.h"
#include "kiln/tensor.h"

namespace kiln::nn {

/// Those that are defined, to be written to. Refuses any that share an element, which would change twice.
std::vector<Tensor> gradients_of(OpName op, TensorList parameters);

/// There is at least one tensor.
Tensor total_norm_of(TensorList tensors, double order);

/// `norm` is 0-dim, and float32 or float64.
void clip_by_norm(TensorList gradients, double max_norm, const Tensor& norm);
void clip_by_value(TensorList gradients, double bound);
/// Returns a 0-dim bool on the device of `scale`: whether an element is now infinite or NaN.
Tensor unscale(TensorList gradients, const Tensor& scale);

}  // namespace kiln::nn
