#pragma once

#include "core/tensor_impl.h"

namespace kiln::ops {

/// An uninitialised tensor as the options ask. Apply `with_grad_option` once it is filled.
Tensor create(OpName op, const Dims& shape, const TensorOptions& options, DType default_dtype = float32);
Tensor create_like(OpName op, const Tensor& model, const TensorOptions& options);

}  // namespace kiln::ops
