// The logarithm of a sum of exponentials, in two passes: the first finds the greatest element.

#include "core/promotion.h"
#include "ops/autocast/autocast.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

using jit::Expr;
using launch::Definition;
using launch::RecipeBuilder;

/// The second input is the greatest element, which is taken out of the exponent unless it is infinite.
Expr exponent_shift(const RecipeBuilder& builder) {
  const Expr greatest = builder.promoted_value(1);
  return where(abs(greatest) == highest(greatest.type()), 0, greatest);
}

Expr shifted_total(RecipeBuilder& builder) {
  return builder.sum({exp(builder.promoted_value(0) - exponent_shift(builder))})[0];
}

void build_logsumexp(RecipeBuilder& builder) {
  builder.result(log(shifted_total(builder)) + exponent_shift(builder));
}
void build_shifted_total(RecipeBuilder& builder) { builder.result(shifted_total(builder)); }

/// A softmax. Made from the result, it would have only the digits that rounding left below the result's
/// point.
void build_logsumexp_backward(RecipeBuilder& builder) {
  builder.result(exp(builder.promoted_value(0) - builder.promoted_value(1)) / builder.promoted_value(2) *
                 builder.promoted_value(3));
}

/// A manifest of 0.2.0 does not show whether backward ran.
constexpr Definition logsumexp_definition = launch::define<build_logsumexp>("logsumexp")
                                                .with_companions(
                                                    "logsumexp.total({1}, {1}) -> {compute}\n"
                                                    "logsumexp.backward({1}, {1}, {compute}, {1}) -> {1}");
constexpr Definition shifted_total_definition = launch::define<build_shifted_total>("logsumexp", "total");
constexpr Definition logsumexp_backward = launch::define<build_logsumexp_backward>("logsumexp", "backward");

const launch::Registration logsumexp_registration{&logsumexp_definition, &shifted_total_definition,
                                                  &logsumexp_backward};

Tensor run_shifted(const Reduction& reduction, const Definition& definition, const Tensor& input,
                   const Tensor& greatest, DType dtype) {
  launch::Call call(definition, input.device());
  call.input(input).input(greatest);
  Tensor result = reduction.add_output(call, dtype, input.device());
  reduction.run(call);
  return result;
}

}  // namespace
}  // namespace ops

Tensor Tensor::logsumexp(const Dims& dim, bool keepdim) const {
  const ops::Reduction reduction("logsumexp", *this, dim, keepdim);
  const ops::Autocast cast("logsumexp", *this);
  if (cast.dtype(*this)) return cast(*this).logsumexp(dim, keepdim);
  const DType result_dtype = float_or_default(dtype());
  const Tensor greatest = reduction.keeping().run(ops::amax_definition, *this, result_dtype);
  Tensor result = ops::run_shifted(reduction, ops::logsumexp_definition, *this, greatest, result_dtype);
  if (ops::tracks(*this)) {
    ops::record("logsumexp", {*this}, {result}, {*this, greatest},
                [reduction](const ops::Backward& backward) -> ops::Gradients {
                  const Tensor& x = backward.saved(0);
                  const Tensor total = ops::run_shifted(reduction, ops::shifted_total_definition, x,
                                                        backward.saved(1), compute_dtype(x.dtype()));
                  return {reduction.map_back(ops::logsumexp_backward, x,
                                             {backward.saved(1), total, backward.grad()})};
                });
  }
  return result;
}

}  // namespace kiln
