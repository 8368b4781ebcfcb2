#pragma once

#include "kiln/tensor.h"

namespace kiln::ops {

/// Over the last dimension. A row that is all -inf gives zeros, where softmax gives NaN.
Tensor masked_softmax(const Tensor& input);

}  // namespace kiln::ops
