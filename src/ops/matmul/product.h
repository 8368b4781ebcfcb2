#pragma once

// The one product that matmul, addmm, linear and the rest are forms of, with its derivative.

#include "core/tensor_impl.h"

namespace kiln::launch {
struct ProductKernels;
}  // namespace kiln::launch

namespace kiln::ops {

struct ProductOptions {
  /// The second operand's last two dimensions are swapped first.
  bool transposes_second = false;
  /// The second operand may be a half weight; see `is_half_weight`.
  bool takes_half_second = false;
  /// Has at most two dimensions and broadcasts to the result; with two, neither operand is a vector. May be
  /// null.
  const Tensor* addend = nullptr;
  Scalar alpha = 1;
  Scalar beta = 1;
};

/// `alpha * (a @ b) + beta * addend`. Checks dtypes, devices and sizes; each operand needs a dimension.
Tensor matrix_product(OpName op, const Tensor& a, const Tensor& b, const ProductOptions& options = {});

const launch::ProductKernels& product_kernels();

/// Whether the weight is float16 or bfloat16 and the input float32, which the result then is too.
bool is_half_weight(DType input, DType weight);

/// Refuses operands of different dtypes or devices.
void check_alike(OpName op, const TensorImpl& first, const TensorImpl& other);

}  // namespace kiln::ops
