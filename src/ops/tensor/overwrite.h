#pragma once

#include "core/tensor_impl.h"

namespace kiln::ops {

/// Ends an in-place operation that computed its `result` aside. The target's old value gets its gradient
/// through that. Returns the target.
Tensor overwrite(OpName op, const Tensor& target, const Tensor& result);

}  // namespace kiln::ops
