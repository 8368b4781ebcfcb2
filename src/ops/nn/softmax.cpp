// The formulas of these operations are in templates/rows.h.

#include "ops/nn/softmax.h"

#include "autograd/history.h"
#include "launch/rows.h"
#include "ops/nn/checks.h"

namespace kiln {
namespace {

using launch::Definition;

void build(launch::RecipeBuilder& builder, const void* operation) {
  launch::build_rows(builder, static_cast<const char*>(operation), true);
}

constexpr Definition softmax_forward{.name = "softmax", .build = build, .data = "Softmax"};
constexpr Definition masked_forward{
    .name = "softmax", .part = "masked", .build = build, .data = "MaskedSoftmax"};
constexpr Definition softmax_backward{
    .name = "softmax", .build = build, .data = "SoftmaxBackward", .is_backward = true};
constexpr Definition log_forward{.name = "log_softmax", .build = build, .data = "LogSoftmax"};
constexpr Definition log_backward{
    .name = "log_softmax", .build = build, .data = "LogSoftmaxBackward", .is_backward = true};

const launch::Registration softmax_registration{&softmax_forward, &masked_forward, &softmax_backward,
                                                &log_forward, &log_backward};

Tensor along(const Definition& forward, const Definition& backward_definition, const Tensor& given,
             std::int64_t given_dim, std::optional<DType> dtype) {
  const OpName op = forward.name;
  const int dim = wrap_dim(op, given_dim, impl(given, op).rank());
  const Tensor input = (dtype ? given.to(*dtype) : given).contiguous();
  ops::float_tensor(op, input);
  Tensor result = launch::run_rows(forward, {input}, dim, dim + 1);
  if (ops::tracks(input)) {
    ops::record(op, {input}, {result}, {result},
                [definition = &backward_definition, dim](const ops::Backward& backward) -> ops::Gradients {
                  return {launch::run_rows(*definition, {backward.saved(0), backward.grad().contiguous()},
                                           dim, dim + 1)};
                });
  }
  return result;
}

}  // namespace

Tensor Tensor::softmax(std::int64_t dim, std::optional<DType> dtype) const {
  return along(softmax_forward, softmax_backward, *this, dim, dtype);
}

Tensor Tensor::log_softmax(std::int64_t dim, std::optional<DType> dtype) const {
  return along(log_forward, log_backward, *this, dim, dtype);
}

Tensor ops::masked_softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype) {
  return along(masked_forward, softmax_backward, input, dim, dtype);
}

}  // namespace kiln
