// The norms of matrices that need no singular values, and the function that takes vectors or matrices.

#include <cmath>

#include "core/tensor_impl.h"
#include "kiln/reductions.h"

namespace kiln::linalg {
namespace {

constexpr OpName matrix_norm_op = "linalg.matrix_norm";

void check_matrix_dims(const Tensor& input, const Dims& dim) {
  const TensorImpl& self = impl(input, matrix_norm_op);
  if (self.rank() < 2 || dim.size() != 2)
    fail(matrix_norm_op, "expected two dimensions of a matrix, got dim {} of shape {}", dim, self.shape);
  dim_mask(matrix_norm_op, dim, self.rank());
}

}  // namespace

Tensor matrix_norm(const Tensor& input, std::string_view ord, const Dims& dim, bool keepdim,
                   const DTypeOptions& options) {
  check_matrix_dims(input, dim);
  if (ord != "fro") fail(matrix_norm_op, "the only named order that is supported is 'fro', got '{}'", ord);
  return vector_norm(input, 2, dim, keepdim, options);
}

Tensor matrix_norm(const Tensor& input, double ord, const Dims& dim, bool keepdim,
                   const DTypeOptions& options) {
  check_matrix_dims(input, dim);
  if (std::abs(ord) != 1 && !std::isinf(ord))
    fail(matrix_norm_op, "the supported orders are 'fro', 1, -1, inf and -inf, got {}", ord);
  // Order 1 compares the sums of columns, and infinity those of rows.
  const Tensor sums = vector_norm(input, 1, dim[std::isinf(ord) ? 1 : 0], true, options);
  if (ord < 0) return sums.amin(dim, keepdim);
  return sums.numel() == 0 ? sums.sum(dim, keepdim, options) : sums.amax(dim, keepdim);
}

Tensor norm(const Tensor& input, std::optional<double> ord, const Dims& dim, bool keepdim,
            const DTypeOptions& options) {
  constexpr OpName op = "linalg.norm";
  const TensorImpl& self = impl(input, op);
  const int count = dim.empty() ? self.rank() : dim.size();
  if ((ord || !dim.empty()) && count != 1 && count != 2)
    fail(op, "expected one dimension or two, got dim {} of shape {}; use vector_norm", dim, self.shape);
  if (!ord || count == 1) return vector_norm(input, ord.value_or(2), dim, keepdim, options);
  return matrix_norm(input, *ord, dim.empty() ? Dims{0, 1} : dim, keepdim, options);
}

}  // namespace kiln::linalg
