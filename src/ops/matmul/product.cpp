#include "ops/matmul/product.h"

#include "autograd/history.h"
#include "core/promotion.h"
#include "launch/product.h"
#include "ops/tensor/copies.h"

namespace kiln::ops {
namespace {

using launch::Matrices;

void build_dot(launch::RecipeBuilder& builder) {
  builder.result(builder.sum({builder.value(0) * builder.value(1)})[0]);
}

constexpr launch::Definition tiles_definition =
    launch::define<launch::build_product>("matmul").with_companions(
        "matmul.dot({0}, {0}) -> {0}\n"
        "matmul.pack(table {1}, table {1}) as {1}\n"
        "copy({1}) -> {0}");
constexpr launch::Definition dot_definition =
    launch::define<build_dot>("matmul", "dot")
        .with_companions(
            "matmul(table {0}, table {0}, table {0}, table {0}, number {compute}, number {compute}) as {0}");
constexpr launch::Definition pack_definition = [] {
  launch::Definition definition = launch::define<launch::build_weight_packing>("matmul", "pack");
  definition.only_on = jit::Platform::cpu;
  return definition;
}();
constexpr launch::ProductKernels kernels{tiles_definition, dot_definition, copy_definition, pack_definition};

const launch::Registration product_registration{&tiles_definition, &dot_definition, &pack_definition};

/// Matrices whose tensor may lack the dimension of the rows or of the columns, as a vector does.
struct Factor : Matrices {
  Factor(const Tensor& source, bool with_rows, bool with_columns)
      : Matrices{.tensor = &source}, has_rows(with_rows), has_columns(with_columns) {
    const TensorImpl& self = impl(source);
    batch_rank = self.rank();
    const auto take = [&](std::int64_t& size, std::int64_t& stride) {
      size = self.shape[--batch_rank];
      stride = size == 1 ? 0 : self.strides[batch_rank];
    };
    if (has_columns) take(columns, column_stride);
    if (has_rows) take(rows, row_stride);
  }

  Factor t() const {
    Factor result = *this;
    static_cast<Matrices&>(result) = transposed();
    std::swap(result.has_rows, result.has_columns);
    return result;
  }

  Dims batch_shape() const { return std::span(impl(*tensor).shape.data(), batch_rank); }

  bool has_rows;
  bool has_columns;
};

Factor left_factor(const Tensor& a) { return {a, impl(a).rank() > 1, true}; }

Factor right_factor(const Tensor& b, bool transposes) {
  return transposes ? left_factor(b).t() : Factor(b, true, impl(b).rank() > 1);
}

Tensor multiply(OpName op, const Factor& a, const Factor& b, Scalar alpha, const Tensor* addend = nullptr,
                Scalar beta = 0) {
  Dims shape = a.batch_shape();
  if (b.batch_rank != 0) broadcast_into(op, shape, b.batch_shape());
  const int batch_rank = shape.size();
  if (a.has_rows) shape.push_back(a.rows);
  if (b.has_columns) shape.push_back(b.columns);

  launch::Product product{.a = a, .b = b, .alpha = alpha};
  if (addend != nullptr) {
    const TensorImpl& added = impl(*addend);
    if (!broadcasts_to(added.shape, shape))
      fail(op, "cannot broadcast shape {} to the product's shape {}", added.shape, shape);
    product.addend = Factor(*addend, added.rank() > 1, added.rank() > 0);
    product.beta = beta;
  }
  const TensorImpl& first = impl(*a.tensor);
  Tensor result = allocate(op, shape, first.dtype, first.device);
  launch::multiply(kernels, product, result, batch_rank);
  return result;
}

/// `alpha * x @ y` in the layout of the operand whose gradient it is, so that a transposed leaf needs no
/// copy.
Tensor gradient(OpName op, const Factor& x, const Factor& y, Scalar alpha, bool is_column_major) {
  // Only the second factor may have a narrower dtype.
  const bool is_mixed = x.tensor->dtype() != y.tensor->dtype();
  if (!is_column_major || !x.has_rows || !y.has_columns || is_mixed) return multiply(op, x, y, alpha);
  return multiply(op, y.t(), x.t(), alpha).transpose(-1, -2);
}

bool is_column_major(const TensorImpl& tensor) {
  const int rank = tensor.rank();
  return rank > 1 && tensor.strides[rank - 2] == 1 && tensor.strides[rank - 1] != 1;
}

/// The first `count` dimensions as one.
Tensor merge_leading(const Tensor& tensor, int count) { return tensor.flatten(0, count - 1); }

/// What the derivative must know of an operand that it has not saved.
struct Form {
  int rank;
  bool is_column_major;
  /// Whether its matrices serve several of the result's, so that the engine will sum their gradients.
  bool is_broadcast;

  /// A factor of the gradient. Terms of such a sum must not be rounded to a half type.
  Tensor factor(const Tensor& tensor) const {
    return is_broadcast ? tensor.to(compute_dtype(tensor.dtype())) : tensor;
  }
};

Form form_of(const Factor& operand, const Factor& other) {
  Dims batch = operand.batch_shape();
  broadcast_into("matmul", batch, other.batch_shape());
  const TensorImpl& self = impl(*operand.tensor);
  return {self.rank(), is_column_major(self), product(batch) != product(operand.batch_shape())};
}

struct ProductDerivative {
  Gradients operator()(const Backward& backward) const {
    const OpName op = backward.node.name;
    const Tensor& grad = backward.grad();
    Gradients grads(3);
    if (backward.needs(0)) {
      grads[0] =
          gradient(op, Factor(a.factor(grad), a.rank > 1, b.rank > 1),
                   right_factor(a.factor(backward.saved(1)), transposes).t(), alpha, a.is_column_major);
    }
    if (backward.needs(1)) {
      // When a batch shares `b`, one tall product sums over it, and no gradient is made for each of its
      // matrices.
      const int shared = b.rank <= 2 && a.rank > 2 ? a.rank - 1 : 0;
      grads[1] = shared == 0
                     ? second(op, b.factor(backward.saved(0)), b.factor(grad))
                     : second(op, merge_leading(backward.saved(0), shared), merge_leading(grad, shared));
    }
    if (backward.needs(2))
      grads[2] = beta.to<double>() == 1 ? grad : grad.to(compute_dtype(grad.dtype())).mul(beta);
    return grads;
  }

  Tensor second(OpName op, const Tensor& first, const Tensor& grad) const {
    const Factor x = left_factor(first);
    const Factor g(grad, a.rank > 1, b.rank > 1);
    return transposes ? gradient(op, g.t(), x, alpha, b.is_column_major)
                      : gradient(op, x.t(), g, alpha, b.is_column_major);
  }

  Form a;
  Form b;
  bool transposes;
  Scalar alpha;
  Scalar beta;
};

void check_devices(OpName op, const TensorImpl& first, const TensorImpl& other) {
  if (other.device != first.device)
    fail(op, "expected all tensors on one device, got {} and {}; move one with to()", first.device,
         other.device);
}

}  // namespace

const launch::ProductKernels& product_kernels() { return kernels; }

bool is_half_weight(DType input, DType weight) {
  return input == float32 && weight != float32 && compute_dtype(weight) == float32;
}

void check_alike(OpName op, const TensorImpl& first, const TensorImpl& other) {
  if (other.dtype != first.dtype)
    fail(op, "expected operands of one dtype, got {} and {}; convert one with to()", first.dtype,
         other.dtype);
  check_devices(op, first, other);
}

Tensor matrix_product(OpName op, const Tensor& a, const Tensor& b, const ProductOptions& options) {
  const TensorImpl& first = impl(a, op);
  const TensorImpl& second = impl(b, op);
  if (first.rank() == 0 || second.rank() == 0)
    fail(op, "both operands need at least one dimension, got shapes {} and {}", first.shape, second.shape);
  if (options.takes_half_second && is_half_weight(first.dtype, second.dtype)) {
    check_devices(op, first, second);
  } else {
    check_alike(op, first, second);
  }
  if (options.addend != nullptr) check_alike(op, first, impl(*options.addend, op));
  if (first.dtype == bool_) fail(op, "cannot multiply {} matrices; convert them with to()", first.dtype);
  const Factor left = left_factor(a);
  const Factor right = right_factor(b, options.transposes_second);
  if (left.columns != right.rows) {
    fail(op, "shapes {} and {} cannot be multiplied: the inner sizes are {} and {}", first.shape,
         second.shape, left.columns, right.rows);
  }

  Tensor result = multiply(op, left, right, options.alpha, options.addend, options.beta);
  const Tensor none;
  const Tensor& addend = options.addend != nullptr ? *options.addend : none;
  if (tracks(a, b, addend)) {
    record(op, {a, b, addend}, {result}, {needs_grad(b) ? a : none, needs_grad(a) ? b : none},
           ProductDerivative{form_of(left, right), form_of(right, left), options.transposes_second,
                             options.alpha, options.beta});
  }
  return result;
}

}  // namespace kiln::ops
