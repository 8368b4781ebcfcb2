#pragma once

#include "core/tensor_impl.h"

namespace kiln::ops {

inline const TensorImpl& float_tensor(OpName op, const Tensor& tensor) {
  const TensorImpl& self = impl(tensor, op);
  if (!is_floating_point(self.dtype)) fail(op, "expected a floating-point dtype, got {}", self.dtype);
  return self;
}

/// `name` is a parameter that must lie between 0 and 1.
inline void check_fraction(OpName op, std::string_view name, double value) {
  if (!(value >= 0 && value <= 1)) fail(op, "{} must be between 0 and 1, got {}", name, value);
}

}  // namespace kiln::ops
