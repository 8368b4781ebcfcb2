#pragma once

// Products of matrices and vectors. The operands have one dtype, which is not bool.

#include "kiln/tensor.h"

namespace kiln {

/// Multiplies the last two dimensions and broadcasts the rest. A vector is a row on the left, and a column on
/// the right.
inline Tensor matmul(const Tensor& input, const Tensor& other) { return input.matmul(other); }
/// Of two matrices.
inline Tensor mm(const Tensor& input, const Tensor& mat2) { return input.mm(mat2); }
/// Of two equally long batches of matrices.
inline Tensor bmm(const Tensor& input, const Tensor& mat2) { return input.bmm(mat2); }
/// `beta * input + alpha * (mat1 @ mat2)`.
inline Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                    const AddmmOptions& options = {}) {
  return input.addmm(mat1, mat2, options);
}
/// Of two vectors.
inline Tensor dot(const Tensor& input, const Tensor& other) { return input.dot(other); }
/// Each element of one vector times each of the other. The dtypes are promoted.
inline Tensor outer(const Tensor& input, const Tensor& vec2) { return input.outer(vec2); }

namespace nn::functional {

/// `input @ weight.T + bias`.
KILN_API Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

}  // namespace nn::functional

using nn::functional::linear;

}  // namespace kiln
