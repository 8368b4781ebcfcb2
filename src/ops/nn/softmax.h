#pragma once

#include "kiln/tensor.h"

namespace kiln::ops {

/// A row that is all -inf gives zeros, where softmax gives NaN.
Tensor masked_softmax(const Tensor& input, std::int64_t dim = -1, std::optional<DType> dtype = {});

}  // namespace kiln::ops
