#pragma once

// Comparisons of tensors' bytes that wait for the device and need no kernel, so that a bundle need hold none.

#include "kiln/tensor.h"

namespace kiln::replay {

/// The same dtype, shape, device and bits, in any two layouts.
bool hold_the_same(const Tensor& a, const Tensor& b);
bool holds_only_zeros(const Tensor& tensor);

}  // namespace kiln::replay
