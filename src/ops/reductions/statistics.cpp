// Variance, log-sum-exp and norms.

#include <cmath>

#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/moments.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

using launch::RecipeBuilder;

Exprs merge_moments(const Exprs& a, const Exprs& b) {
  const Expr count = a[0] + b[0];
  const Expr share = b[0] / where(count < 1, 1, count);
  const Expr gap = b[1] - a[1];
  // In this order a huge gap from an empty side is multiplied by zero before it can overflow.
  return {count, a[1] + gap * share, a[2] + b[2] + gap * (gap * (a[0] * share))};
}

Expr variance(RecipeBuilder& builder) {
  return reduce_moments(builder, builder.promoted_value(0)).squares / builder.value(1);
}

void build_var(RecipeBuilder& builder) { builder.result(variance(builder)); }
void build_std(RecipeBuilder& builder) { builder.result(sqrt(variance(builder))); }

/// The second input is the greatest element, which is taken out of the exponent unless it is infinite.
void build_logsumexp(RecipeBuilder& builder) {
  const Expr greatest = builder.promoted_value(1);
  const Expr shift = where(abs(greatest) == highest(greatest.type()), 0, greatest);
  builder.result(log(builder.sum({exp(builder.promoted_value(0) - shift)})[0]) + shift);
}

Expr magnitude(const RecipeBuilder& builder) { return abs(builder.promoted_value(0)); }

void build_norm(RecipeBuilder& builder) {
  const Expr p = builder.value(1);
  builder.result(pow(builder.sum({pow(magnitude(builder), p)})[0], 1 / p));
}
void build_norm_0(RecipeBuilder& builder) {
  builder.result(builder.sum({cast(magnitude(builder) != 0, jit::Type::i64)})[0]);
}
void build_norm_1(RecipeBuilder& builder) { builder.result(builder.sum({magnitude(builder)})[0]); }
void build_norm_2(RecipeBuilder& builder) {
  builder.result(sqrt(builder.sum({magnitude(builder) * magnitude(builder)})[0]));
}
void build_norm_max(RecipeBuilder& builder) {
  builder.result(builder.reduce({magnitude(builder)}, {0}, [](const Exprs& a, const Exprs& b) -> Exprs {
    return {maximum(a[0], b[0])};
  })[0]);
}
void build_norm_min(RecipeBuilder& builder) {
  const Exprs identity{highest(builder.compute_type())};
  builder.result(builder.reduce({magnitude(builder)}, identity, [](const Exprs& a, const Exprs& b) -> Exprs {
    return {minimum(a[0], b[0])};
  })[0]);
}

constexpr launch::Definition var_definition = launch::define<build_var>("var");
constexpr launch::Definition std_definition = launch::define<build_std>("std");
constexpr launch::Definition logsumexp_definition = launch::define<build_logsumexp>("logsumexp");
constexpr launch::Definition norm_definition = launch::define<build_norm>("norm");
constexpr launch::Definition norm_0_definition = launch::define<build_norm_0>("norm", {}, "0");
constexpr launch::Definition norm_1_definition = launch::define<build_norm_1>("norm", {}, "1");
constexpr launch::Definition norm_2_definition = launch::define<build_norm_2>("norm", {}, "2");
constexpr launch::Definition norm_max_definition = launch::define<build_norm_max>("norm", {}, "inf");
constexpr launch::Definition norm_min_definition = launch::define<build_norm_min>("norm", {}, "-inf");

const launch::Registration statistics_registration{
    &var_definition,    &std_definition,    &logsumexp_definition, &norm_definition,    &norm_0_definition,
    &norm_1_definition, &norm_2_definition, &norm_max_definition,  &norm_min_definition};

/// A reduction of one input that also takes a number.
Tensor run_with_number(const Reduction& reduction, const launch::Definition& definition, const Tensor& input,
                       double number, DType dtype) {
  if (!input.is_floating_point() || !is_floating_point(dtype)) {
    fail(definition.name, "expected a floating-point dtype, got {}",
         input.is_floating_point() ? dtype : input.dtype());
  }
  launch::Call call(definition, input.device());
  call.input(input).number(number, compute_dtype(dtype));
  Tensor result = reduction.add_output(call, dtype, input.device());
  reduction.run(call);
  return result;
}

Dims dims_of(const Reduction& reduction) {
  Dims dims;
  for (int d = 0; d < reduction.shape().size(); ++d) {
    if (has_dim(reduction.mask(), d)) dims.push_back(d);
  }
  return dims;
}

Tensor spread(const launch::Definition& definition, const Tensor& input, const Dims& dims,
              const VarOptions& options) {
  const Reduction reduction(definition.name, input, dims, options.keepdim);
  // With no element, or no degree of freedom, the division gives NaN or infinity, as in PyTorch.
  const double freedom =
      reduction.count() == 0 ? 0 : std::max(static_cast<double>(reduction.count()) - options.correction, 0.0);
  Tensor result = run_with_number(reduction, definition, input, freedom, input.dtype());
  if (!tracks(input)) return result;
  const bool is_std = &definition == &std_definition;
  record(definition.name, {input}, {result}, {input, is_std ? result : Tensor()},
         [=](const Backward& backward) -> Gradients {
           const Tensor& x = backward.saved(0);
           const Tensor& std = backward.saved(1);
           const Tensor scale = is_std ? where(std == 0, 0, backward.grad() / std) : backward.grad() * 2;
           return {reduction.unsqueezed(scale / freedom) * (x - x.mean(dims_of(reduction), true))};
         });
  return result;
}

const launch::Definition& norm_for(double p) {
  if (std::isinf(p)) return p > 0 ? norm_max_definition : norm_min_definition;
  if (p == 0) return norm_0_definition;
  if (p == 1) return norm_1_definition;
  return p == 2 ? norm_2_definition : norm_definition;
}

Tensor norm_gradient(const Reduction& reduction, double p, const Tensor& x, const Tensor& norm,
                     const Tensor& grad) {
  if (p == 0) return zeros_like(x);
  if (p == 1) return grad * x.sign();
  if (p == 2) return x * where(norm == 0, 0, grad / norm);
  if (std::isinf(p)) {
    const Tensor wins = (x.abs() == norm) | x.isnan();
    return x.sign() * wins * (grad / reduction.keeping().run(sum_definition, wins, int64));
  }
  return where((x == 0) | (norm == 0), 0, grad * x.sign() * (x.abs() / norm).pow(p - 1));
}

}  // namespace

Moments reduce_moments(RecipeBuilder& builder, const Expr& x) {
  // x * 0 is 0, or NaN for an infinity, whose variance is NaN.
  const Exprs totals = builder.reduce({constant(1, x.type()), x, x * 0}, {0, 0, 0}, merge_moments);
  return {totals[0], totals[1], totals[2]};
}

}  // namespace ops

Tensor Tensor::var(const Dims& dim, const VarOptions& options) const {
  return ops::spread(ops::var_definition, *this, dim, options);
}
Tensor Tensor::std(const Dims& dim, const VarOptions& options) const {
  return ops::spread(ops::std_definition, *this, dim, options);
}

Tensor Tensor::logsumexp(const Dims& dim, bool keepdim) const {
  const ops::Reduction reduction("logsumexp", *this, dim, keepdim);
  const DType result_dtype = float_or_default(dtype());
  const Tensor greatest = reduction.keeping().run(ops::amax_definition, *this, result_dtype);
  launch::Call call(ops::logsumexp_definition, device());
  call.input(*this).input(greatest);
  Tensor result = reduction.add_output(call, result_dtype, device());
  reduction.run(call);
  if (ops::tracks(*this)) {
    ops::record("logsumexp", {*this}, {result}, {*this, result},
                [reduction](const ops::Backward& backward) -> ops::Gradients {
                  return {(backward.saved(0) - reduction.unsqueezed(backward.saved(1)))
                              .exp_()
                              .mul_(reduction.unsqueezed(backward.grad()))};
                });
  }
  return result;
}

Tensor Tensor::norm(double p, const Dims& dim, bool keepdim, const DTypeOptions& options) const {
  const ops::Reduction reduction("norm", *this, dim, keepdim);
  if (p < 0 || std::isinf(p)) reduction.require_elements("norm");
  Tensor result =
      ops::run_with_number(reduction, ops::norm_for(p), *this, p, options.dtype.value_or(dtype()));
  if (ops::tracks(*this)) {
    ops::record("norm", {*this}, {result}, {*this, result},
                [reduction, p](const ops::Backward& backward) -> ops::Gradients {
                  const Tensor norm = reduction.unsqueezed(backward.saved(1));
                  return {ops::norm_gradient(reduction, p, backward.saved(0), norm,
                                             reduction.unsqueezed(backward.grad()))};
                });
  }
  return result;
}

}  // namespace kiln
