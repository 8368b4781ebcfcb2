// The formulas of these operations are in templates/rows.h.

#include "ops/nn/softmax.h"

#include "autograd/history.h"
#include "ops/autocast/autocast.h"
#include "ops/nn/checks.h"
#include "ops/nn/new_rows.h"

namespace kiln {
namespace {

using launch::RowOperation;

Tensor along(RowOperation forward, RowOperation derivative, const Tensor& given, std::int64_t given_dim,
             std::optional<DType> dtype) {
  const OpName op = launch::row_definition(forward).name;
  const int dim = wrap_dim(op, given_dim, impl(given, op).rank());
  dtype = ops::Autocast(op, given).dtype(given, dtype);
  const Tensor input = (dtype ? given.to(*dtype) : given).contiguous();
  ops::float_tensor(op, input);
  Tensor result = ops::new_rows(forward, {.input = input, .result = {}}, dim, dim + 1);
  if (ops::tracks(input)) {
    ops::record(op, {input}, {result}, {result},
                [derivative, dim](const ops::Backward& backward) -> ops::Gradients {
                  const Tensor grad = backward.grad().contiguous();
                  return {ops::new_rows(derivative, {.input = backward.saved(0), .result = {}, .grad = grad},
                                        dim, dim + 1)};
                });
  }
  return result;
}

}  // namespace

Tensor Tensor::softmax(std::int64_t dim, std::optional<DType> dtype) const {
  return along(RowOperation::softmax, RowOperation::softmax_backward, *this, dim, dtype);
}

Tensor Tensor::log_softmax(std::int64_t dim, std::optional<DType> dtype) const {
  return along(RowOperation::log_softmax, RowOperation::log_softmax_backward, *this, dim, dtype);
}

Tensor ops::masked_softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype) {
  return along(RowOperation::masked_softmax, RowOperation::softmax_backward, input, dim, dtype);
}

}  // namespace kiln
