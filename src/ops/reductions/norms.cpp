// Norms of vectors.

#include <cmath>

#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/reductions.h"
#include "ops/autocast/autocast.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

using jit::Expr;
using jit::Exprs;
using launch::Definition;
using launch::RecipeBuilder;

Expr magnitude(const RecipeBuilder& builder) { return abs(builder.promoted_value(0)); }

/// Powers are summed in float64, because they leave float32's range long before the norm does.
void build_norm(RecipeBuilder& builder) {
  const Expr p = wide_value(builder, 1);
  builder.result(pow(builder.sum({pow(abs(wide_value(builder, 0)), p)})[0], 1 / p));
}
void build_norm_2(RecipeBuilder& builder) {
  // The square of any float16 fits float32.
  const Expr x = builder.dtype(0) == float16 ? builder.promoted_value(0) : wide_value(builder, 0);
  builder.result(sqrt(builder.sum({x * x})[0]));
}
void build_norm_0(RecipeBuilder& builder) {
  builder.result(builder.sum({cast(magnitude(builder) != 0, jit::Type::i64)})[0]);
}
void build_norm_1(RecipeBuilder& builder) { builder.result(builder.sum({magnitude(builder)})[0]); }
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

/// Takes the input, the norm, its gradient and the order. An element is first divided by the norm, which
/// keeps every step in range.
template <bool is_euclidean>
void build_norm_backward(RecipeBuilder& builder) {
  const Expr norm = builder.value(1);
  const Expr x = cast(builder.value(0), norm.type());
  const Expr slope =
      is_euclidean ? x / norm
                   : where(x == 0, 0, sign(x) * pow(abs(x) / norm, cast(builder.value(3) - 1, norm.type())));
  builder.result(where(norm == 0, 0, slope * cast(builder.value(2), norm.type())));
}

/// A manifest of 0.2.0 does not show whether backward ran, nor whether the norm was part of `normalize`,
/// which now widens a half type and needs the lines from the third on.
constexpr Definition norm_definition = launch::define<build_norm>("norm").with_companions(
    "norm({0}, number {compute}) -> {compute}\n"
    "norm.backward({0}, {compute}, {2}, number float64) -> {0}\n"
    "copy({0}) -> {compute}\n"
    "copy({compute}) -> {0}\n"
    "norm({compute}, number {compute}) -> {compute}\n"
    "clamp.min({compute}, number {compute}) -> {compute}\n"
    "clamp.min.backward({compute}, {compute}, number {compute}) -> {compute} with 1, 3\n"
    "div({compute}, {compute}) -> {compute}\n"
    "div.backward({compute}, {compute}, {compute}) -> {compute}, {compute} with 3, 3");
constexpr Definition norm_0_definition = launch::define<build_norm_0>("norm", {}, "0");
constexpr Definition norm_1_definition = launch::define<build_norm_1>("norm", {}, "1");
constexpr Definition norm_2_definition = launch::define<build_norm_2>("norm", {}, "2");
constexpr Definition norm_max_definition = launch::define<build_norm_max>("norm", {}, "inf");
constexpr Definition norm_min_definition = launch::define<build_norm_min>("norm", {}, "-inf");
constexpr Definition norm_backward = launch::define<build_norm_backward<false>>("norm", "backward");
constexpr Definition norm_2_backward = launch::define<build_norm_backward<true>>("norm", "backward", "2");

const launch::Registration norms_registration{&norm_definition,   &norm_0_definition,   &norm_1_definition,
                                              &norm_2_definition, &norm_max_definition, &norm_min_definition,
                                              &norm_backward,     &norm_2_backward};

const Definition& norm_for(double p) {
  if (std::isinf(p)) return p > 0 ? norm_max_definition : norm_min_definition;
  if (p == 0) return norm_0_definition;
  if (p == 1) return norm_1_definition;
  return p == 2 ? norm_2_definition : norm_definition;
}

Tensor run_norm(const Reduction& reduction, const Tensor& input, double p, DType dtype) {
  launch::Call call(norm_for(p), input.device());
  call.input(input).number(p, compute_dtype(dtype));
  Tensor result = reduction.add_output(call, dtype, input.device());
  reduction.run(call);
  return result;
}

Tensor norm_gradient(const Reduction& reduction, double p, const Tensor& x, const Tensor& norm,
                     const Tensor& grad) {
  if (p == 0) return zeros_like(x);
  if (p == 1) return reduction.unsqueezed(grad) * x.sign();
  if (std::isinf(p)) {
    const Tensor wins = (x.abs() == reduction.unsqueezed(norm)) | x.isnan();
    return x.sign() * wins *
           (reduction.unsqueezed(grad) / reduction.keeping().run(sum_definition, wins, int64));
  }
  // A half norm has been rounded, perhaps to infinity.
  const DType wide = compute_dtype(norm.dtype());
  const Tensor unrounded = norm.dtype() == wide ? norm : run_norm(reduction, x, p, wide);
  return reduction.map_back(p == 2 ? norm_2_backward : norm_backward, x, {unrounded, grad}, p);
}

Tensor vector_norm_of(OpName op, const Tensor& input, double p, const Dims& dim, bool keepdim,
                      const DTypeOptions& options) {
  const Reduction reduction(op, input, dim, keepdim);
  const DType dtype = Autocast("norm", input).dtype(input, options.dtype).value_or(input.dtype());
  require_float(op, input.dtype());
  require_float(op, dtype);
  if (p < 0 || std::isinf(p)) reduction.require_elements(op);
  Tensor result = run_norm(reduction, input, p, dtype);
  if (tracks(input)) {
    record(op, {input}, {result}, {input, result}, [reduction, p](const Backward& backward) -> Gradients {
      return {norm_gradient(reduction, p, backward.saved(0), backward.saved(1), backward.grad())};
    });
  }
  return result;
}

}  // namespace
}  // namespace ops

Tensor Tensor::norm(double p, const Dims& dim, bool keepdim, const DTypeOptions& options) const {
  return ops::vector_norm_of("norm", *this, p, dim, keepdim, options);
}

Tensor linalg::vector_norm(const Tensor& input, double ord, const Dims& dim, bool keepdim,
                           const DTypeOptions& options) {
  constexpr OpName op = "linalg.vector_norm";
  const DType own = impl(input, op).dtype;
  if (options.dtype && promote_types(own, *options.dtype) != *options.dtype)
    fail(op, "dtype {} cannot hold every value of the {} input", *options.dtype, own);
  return ops::vector_norm_of(op, input, ord, dim, keepdim, options);
}

}  // namespace kiln
