#pragma once

#include "core/tensor_impl.h"

namespace kiln::ops {

/// Where the element lies that a stable ascending sort along `dim` would put at `rank`. `dim` is kept.
Tensor position_of_rank(OpName op, const Tensor& input, int dim, std::int64_t rank);

}  // namespace kiln::ops
