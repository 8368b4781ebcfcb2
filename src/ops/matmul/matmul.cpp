// The public forms of the matrix product.

#include "kiln/matmul.h"

#include "autograd/history.h"
#include "core/element.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "ops/matmul/product.h"
#include "ops/tensor/copies.h"

namespace kiln {
namespace {

void check_ranks(OpName op, const Tensor& a, const Tensor& b, int rank) {
  const TensorImpl& first = impl(a, op);
  const TensorImpl& second = impl(b, op);
  if (first.rank() != rank || second.rank() != rank)
    fail(op, "expected two {}-dimensional tensors, got shapes {} and {}", rank, first.shape, second.shape);
}

Scalar coefficient(OpName op, Scalar value, DType dtype) {
  check_fits(op, value, compute_dtype(dtype));
  // PyTorch truncates a float coefficient of integer tensors.
  return is_floating_point(dtype) ? value : Scalar(value.to<std::int64_t>());
}

Tensor add_product(OpName op, const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                   const AddmmOptions& options) {
  check_ranks(op, mat1, mat2, 2);
  const DType dtype = impl(input, op).dtype;
  return ops::matrix_product(op, mat1, mat2,
                             {.addend = &input,
                              .alpha = coefficient(op, options.alpha, dtype),
                              .beta = coefficient(op, options.beta, dtype)});
}

}  // namespace

Tensor Tensor::matmul(const Tensor& other) const { return ops::matrix_product("matmul", *this, other); }

Tensor Tensor::mm(const Tensor& mat2) const {
  check_ranks("mm", *this, mat2, 2);
  return ops::matrix_product("mm", *this, mat2);
}

Tensor Tensor::bmm(const Tensor& mat2) const {
  check_ranks("bmm", *this, mat2, 3);
  if (size(0) != mat2.size(0))
    fail("bmm", "the batch sizes of shapes {} and {} differ; matmul broadcasts", shape(), mat2.shape());
  return ops::matrix_product("bmm", *this, mat2);
}

Tensor Tensor::addmm(const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options) const {
  return add_product("addmm", *this, mat1, mat2, options);
}

Tensor Tensor::addmm_(const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options) const {
  constexpr OpName op = "addmm_";
  const Tensor result = add_product(op, *this, mat1, mat2, options);
  if (result.shape() != shape()) {
    fail(op, "the product has shape {} but the target has shape {}; use addmm to get a new tensor",
         result.shape(), shape());
  }
  ops::Write write(op, *this, {&result});
  ops::copy_into(*this, result);
  if (write.tracks()) {
    // The target's old value gets its gradient through `result`.
    write.record({}, [](const ops::Backward& backward) -> ops::Gradients {
      return {zeros_like(backward.grad()), backward.grad()};
    });
  }
  return *this;
}

Tensor Tensor::dot(const Tensor& other) const {
  check_ranks("dot", *this, other, 1);
  return ops::matrix_product("dot", *this, other);
}

Tensor Tensor::outer(const Tensor& vec2) const {
  check_ranks("outer", *this, vec2, 1);
  return unsqueeze(1).mul(vec2);
}

Tensor nn::functional::linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  constexpr OpName op = "linear";
  const int rank = impl(weight, op).rank();
  if (rank > 2) fail(op, "the weight must have one or two dimensions, got shape {}", weight.shape());
  const bool is_fused = bias.defined() && bias.dim() < rank;
  Tensor result = ops::matrix_product(op, input, weight,
                                      {.transposes_second = true, .addend = is_fused ? &bias : nullptr});
  if (is_fused || !bias.defined()) return result;
  // A vector counts as one row, so its bias may be a row too.
  const Tensor addend = result.dim() == 1 && bias.dim() == 2 ? bias.squeeze(0) : bias;
  if (bias.dtype() != result.dtype() || !broadcasts_to(addend.shape(), result.shape())) {
    fail(op, "the bias must be {} and broadcast to shape {}, got {} {}", result.dtype(), result.shape(),
         bias.dtype(), bias.shape());
  }
  return result.add(addend);
}

}  // namespace kiln
