// The public forms of the matrix product.

#include "kiln/matmul.h"

#include "autograd/history.h"
#include "core/element.h"
#include "core/promotion.h"
#include "ops/autocast/autocast.h"
#include "ops/matmul/product.h"
#include "ops/tensor/overwrite.h"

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

void check_batches(OpName op, const Tensor& a, const Tensor& b) {
  check_ranks(op, a, b, 3);
  if (a.size(0) != b.size(0))
    fail(op, "the batch sizes of shapes {} and {} differ; matmul broadcasts", a.shape(), b.shape());
}

void check_matrix_and_vector(OpName op, const Tensor& mat, const Tensor& vec) {
  if (impl(mat, op).rank() != 2 || impl(vec, op).rank() != 1 || mat.size(1) != vec.size(0))
    fail(op, "expected a matrix and a vector as long as its rows, got shapes {} and {}", mat.shape(),
         vec.shape());
}

ops::ProductOptions adding(OpName op, const Tensor& input, const AddmmOptions& options) {
  const DType dtype = impl(input, op).dtype;
  return {.addend = &input,
          .alpha = coefficient(op, options.alpha, dtype),
          .beta = coefficient(op, options.beta, dtype)};
}

Tensor add_product(OpName op, const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                   const AddmmOptions& options) {
  check_ranks(op, mat1, mat2, 2);
  return ops::matrix_product(op, mat1, mat2, adding(op, input, options));
}

Tensor add_vector_product(OpName op, const Tensor& input, const Tensor& mat, const Tensor& vec,
                          const AddmmOptions& options) {
  check_matrix_and_vector(op, mat, vec);
  // A vector that is added counts as a row, so the product must be one.
  ops::ProductOptions product = adding(op, input, options);
  product.transposes_second = true;
  return ops::matrix_product(op, vec, mat, product);
}

/// For an addend that the product's kernel cannot read. Half types are still rounded only once.
Tensor add_afterwards(OpName op, const Tensor& a, const Tensor& b, ops::ProductOptions options) {
  const Tensor& addend = *std::exchange(options.addend, nullptr);
  ops::check_alike(op, impl(a, op), impl(b, op));
  ops::check_alike(op, impl(a), impl(addend));
  const DType wide = compute_dtype(a.dtype());
  const Tensor product = ops::matrix_product(op, a.to(wide), b.to(wide), options);
  if (!broadcasts_to(addend.shape(), product.shape()))
    fail(op, "cannot broadcast shape {} to the product's shape {}", addend.shape(), product.shape());
  return product.add_(addend, {.alpha = options.beta}).to(a.dtype());
}

Tensor add_batch_product(OpName op, const Tensor& input, const Tensor& batch1, const Tensor& batch2,
                         const AddmmOptions& options) {
  check_batches(op, batch1, batch2);
  ops::ProductOptions product = adding(op, input, options);
  if (input.dim() < 3) return ops::matrix_product(op, batch1, batch2, product);
  if (product.beta.to<double>() != 0) return add_afterwards(op, batch1, batch2, product);
  const Dims shape{batch1.size(0), batch1.size(1), batch2.size(2)};
  if (!broadcasts_to(input.shape(), shape))
    fail(op, "cannot broadcast shape {} to the product's shape {}", input.shape(), shape);
  // The input is not read, so a sum of none of it can stand in, and passes it a gradient of zeros.
  const Tensor stand_in = input.narrow(0, 0, 0).sum({}, false, {.dtype = input.dtype()});
  product.addend = &stand_in;
  return ops::matrix_product(op, batch1, batch2, product);
}

/// Ends an in-place form, whose `result` was computed from the target.
Tensor write_back(OpName op, const Tensor& target, const Tensor& result) {
  if (result.shape() != target.shape()) {
    fail(op, "the product has shape {} but the target has shape {}; use {} to get a new tensor",
         result.shape(), target.shape(), op.substr(0, op.size() - 1));
  }
  return ops::overwrite(op, target, result);
}

Tensor linear_map(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  constexpr OpName op = "linear";
  const int rank = impl(weight, op).rank();
  if (rank > 2) fail(op, "the weight must have one or two dimensions, got shape {}", weight.shape());
  const bool is_mixed = ops::is_half_weight(impl(input, op).dtype, weight.dtype());
  Tensor addend = is_mixed && bias.defined() && bias.dtype() == weight.dtype() ? bias.to(float32) : bias;
  const ops::ProductOptions product{
      .transposes_second = true, .takes_half_second = true, .addend = bias.defined() ? &addend : nullptr};
  if (!bias.defined() || bias.dim() < rank) return ops::matrix_product(op, input, weight, product);
  // A vector counts as one row, so its bias may be a row too.
  if (input.dim() + rank == 3 && bias.dim() == 2) addend = addend.squeeze(0);
  return add_afterwards(op, input, is_mixed ? weight.to(float32) : weight, product);
}

}  // namespace

Tensor Tensor::matmul(const Tensor& other) const {
  const ops::Autocast cast("matmul", *this, other);
  return ops::matrix_product("matmul", cast(*this), cast(other));
}

Tensor Tensor::mm(const Tensor& mat2) const {
  check_ranks("mm", *this, mat2, 2);
  const ops::Autocast cast("mm", *this, mat2);
  return ops::matrix_product("mm", cast(*this), cast(mat2));
}

Tensor Tensor::bmm(const Tensor& mat2) const {
  check_batches("bmm", *this, mat2);
  const ops::Autocast cast("bmm", *this, mat2);
  return ops::matrix_product("bmm", cast(*this), cast(mat2));
}

Tensor Tensor::addmm(const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options) const {
  const ops::Autocast cast("addmm", *this, mat1, mat2);
  return add_product("addmm", cast(*this), cast(mat1), cast(mat2), options);
}

Tensor Tensor::addmm_(const Tensor& mat1, const Tensor& mat2, const AddmmOptions& options) const {
  return write_back("addmm_", *this, add_product("addmm_", *this, mat1, mat2, options));
}

Tensor mv(const Tensor& input, const Tensor& vec) {
  check_matrix_and_vector("mv", input, vec);
  const ops::Autocast cast("mv", input, vec);
  return ops::matrix_product("mv", cast(input), cast(vec));
}

Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, const AddmmOptions& options) {
  const ops::Autocast cast("addmv", input, mat, vec);
  return add_vector_product("addmv", cast(input), cast(mat), cast(vec), options);
}

Tensor addmv_(const Tensor& input, const Tensor& mat, const Tensor& vec, const AddmmOptions& options) {
  return write_back("addmv_", input, add_vector_product("addmv_", input, mat, vec, options));
}

Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const AddmmOptions& options) {
  const ops::Autocast cast("baddbmm", input, batch1, batch2);
  return add_batch_product("baddbmm", cast(input), cast(batch1), cast(batch2), options);
}

Tensor baddbmm_(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
                const AddmmOptions& options) {
  return write_back("baddbmm_", input, add_batch_product("baddbmm_", input, batch1, batch2, options));
}

Tensor Tensor::dot(const Tensor& other) const {
  check_ranks("dot", *this, other, 1);
  const ops::Autocast cast("dot", *this, other);
  return ops::matrix_product("dot", cast(*this), cast(other));
}

Tensor Tensor::outer(const Tensor& vec2) const {
  check_ranks("outer", *this, vec2, 1);
  return unsqueeze(1).mul(vec2);
}

Tensor nn::functional::linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const ops::Autocast cast("linear", input, weight);
  return linear_map(cast(input), cast(weight), cast(bias));
}

}  // namespace kiln
