// Products. Those of floats are kept in float64, since a part of a product can leave a range that the whole
// is within.

#include "ops/autocast/autocast.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

using jit::Expr;
using jit::Exprs;
using launch::Definition;
using launch::RecipeBuilder;

void build_prod(RecipeBuilder& builder) {
  const Expr x = converted_input(builder, builder.value(0));
  const Expr factor = is_floating_point(builder.promoted()) ? cast(x, jit::Type::f64) : x;
  builder.result(builder.reduce({factor}, {1},
                                [](const Exprs& a, const Exprs& b) -> Exprs { return {a[0] * b[0]}; })[0]);
}

/// The product of the elements that are not zero, and the number of those that are.
void build_factors(RecipeBuilder& builder) {
  const Expr x = wide_value(builder, 0);
  const auto merge = [](const Exprs& a, const Exprs& b) -> Exprs { return {a[0] * b[0], a[1] + b[1]}; };
  const Exprs totals = builder.reduce({where(x == 0, 1, x), cast(x == 0, x.type())}, {1, 0}, merge);
  builder.result(totals[0]);
  builder.result(totals[1]);
}

/// The product of the other elements, which is not the result divided by this one where there are zeros.
void build_prod_backward(RecipeBuilder& builder) {
  const Expr x = wide_value(builder, 0);
  const Expr others_are_nonzero = builder.value(2) == cast(x == 0, x.type());
  builder.result(
      where(others_are_nonzero, builder.value(1) / where(x == 0, 1, x) * wide_value(builder, 3), 0));
}

/// A manifest of 0.2.0 does not show whether backward ran.
constexpr Definition prod_definition = launch::define<build_prod>("prod").with_companions(
    "prod.factors({0}) -> float64, float64\n"
    "prod.backward({0}, float64, float64, {1}) -> {0}");
constexpr Definition factors_definition = launch::define<build_factors>("prod", "factors");
constexpr Definition prod_backward = launch::define<build_prod_backward>("prod", "backward");

const launch::Registration prod_registration{&prod_definition, &factors_definition, &prod_backward};

Tensor prod_gradient(const Reduction& reduction, const Tensor& input, const Tensor& grad) {
  launch::Call call(factors_definition, input.device());
  call.input(input);
  const Tensor nonzero_product = reduction.add_output(call, float64, input.device());
  const Tensor zero_count = reduction.add_output(call, float64, input.device());
  reduction.run(call);
  return reduction.map_back(prod_backward, input, {nonzero_product, zero_count, grad});
}

}  // namespace
}  // namespace ops

Tensor Tensor::prod(const Dims& dim, bool keepdim, const DTypeOptions& options) const {
  const ops::Reduction reduction("prod", *this, dim, keepdim);
  const ops::Autocast cast("prod", *this);
  if (!options.dtype && cast.dtype(*this)) return cast(*this).prod(dim, keepdim);
  Tensor result = reduction.run(ops::prod_definition, *this, ops::accumulating_dtype(*this, options));
  if (ops::tracks(*this)) {
    ops::record("prod", {*this}, {result}, {*this},
                [reduction](const ops::Backward& backward) -> ops::Gradients {
                  return {ops::prod_gradient(reduction, backward.saved(0), backward.grad())};
                });
  }
  return result;
}

}  // namespace kiln
