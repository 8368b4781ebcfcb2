// Variance and standard deviation. The moments are float64 whatever the input: in float32 the squares of
// large or small values leave its range, and the mean of offset data has too few digits to measure from.

#include "core/promotion.h"
#include "kiln/elementwise.h"
#include "kiln/reductions.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

using jit::Expr;
using jit::Exprs;
using launch::Definition;
using launch::RecipeBuilder;

Exprs merge_moments(const Exprs& a, const Exprs& b) {
  const Expr count = a[0] + b[0];
  const Expr share = b[0] / where(count < 1, 1, count);
  const Expr gap = b[1] - a[1];
  // In this order a huge gap from an empty side is multiplied by zero before it can overflow.
  return {count, a[1] + gap * share, a[2] + b[2] + gap * (gap * (a[0] * share))};
}

struct Moments {
  Expr count;
  Expr mean;
  /// The sum of squared distances from the mean.
  Expr squares;
};

/// Makes the recipe a reduction of its input in one pass, by Chan's update, which subtracts no large sums.
Moments reduce_moments(RecipeBuilder& builder) {
  const Expr x = wide_value(builder, 0);
  // x * 0 is 0, or NaN for an infinity, whose variance is NaN.
  const Exprs totals = builder.reduce({constant(1, x.type()), x, x * 0}, {0, 0, 0}, merge_moments);
  return {totals[0], totals[1], totals[2]};
}

/// Takes the input and the degrees of freedom.
template <bool is_root, bool with_mean>
void build_spread(RecipeBuilder& builder) {
  const Moments moments = reduce_moments(builder);
  const Expr variance = moments.squares / wide_value(builder, 1);
  builder.result(is_root ? sqrt(variance) : variance);
  // The mean of nothing is 0 / 0.
  if (with_mean) builder.result(moments.mean + 0 / moments.count);
}

void build_moments(RecipeBuilder& builder) {
  const Moments moments = reduce_moments(builder);
  builder.result(moments.mean);
  builder.result(moments.squares);
}

/// What multiplies an element's distance from the mean, in its gradient. Takes the sum of squares, the
/// result's gradient, the degrees of freedom, and whether the result is a root.
void build_slope(RecipeBuilder& builder) {
  const Expr grad = wide_value(builder, 1);
  const Expr freedom = builder.value(2);
  const Expr deviation = sqrt(builder.value(0) / freedom);
  const Expr of_root = where(deviation == 0, 0, grad / (freedom * deviation));
  builder.result(where(builder.value(3), of_root, 2 * grad / freedom));
}

/// Takes the input, the mean, the slope, and for a mean that was used its gradient and the count.
void build_spread_backward(RecipeBuilder& builder) {
  const Expr grad = (wide_value(builder, 0) - builder.value(1)) * builder.value(2);
  builder.result(builder.argument_count() == 3 ? grad : grad + wide_value(builder, 3) / builder.value(4));
}

/// A manifest of 0.2.0 does not show whether backward ran.
constexpr std::string_view spread_gradient_kernels =
    "var.moments({0}) -> float64, float64\n"
    "var.slope(float64, {0}, number float64, number bool) -> float64\n"
    "var.backward({0}, float64, float64) -> {0}";

constexpr Definition var_definition =
    launch::define<build_spread<false, false>>("var").with_companions(spread_gradient_kernels);
constexpr Definition std_definition =
    launch::define<build_spread<true, false>>("std").with_companions(spread_gradient_kernels);
constexpr Definition var_mean_definition = launch::define<build_spread<false, true>>("var_mean");
constexpr Definition std_mean_definition = launch::define<build_spread<true, true>>("std_mean");
constexpr Definition moments_definition = launch::define<build_moments>("var", "moments");
constexpr Definition slope_definition = launch::define<build_slope>("var", "slope");
constexpr Definition spread_backward = launch::define<build_spread_backward>("var", "backward");

const launch::Registration variance_registration{
    &var_definition,     &std_definition,   &var_mean_definition, &std_mean_definition,
    &moments_definition, &slope_definition, &spread_backward};

Tensor variance_gradient(const Reduction& reduction, const Backward& backward, double freedom, bool is_root) {
  const Tensor& x = backward.saved(0);
  const Tensor mean_grad = backward.grads.size() == 2 ? backward.grad(1) : Tensor();
  if (!backward.grad().defined())
    return (reduction.unsqueezed(mean_grad) / reduction.count()).expand(reduction.shape());

  launch::Call moments(moments_definition, x.device());
  moments.input(x);
  const Tensor mean = reduction.add_output(moments, float64, x.device());
  const Tensor slope = reduction.add_output(moments, float64, x.device());
  reduction.run(moments);
  launch::Call(slope_definition, x.device())
      .input(slope)
      .input(backward.grad())
      .number(freedom, float64)
      .number(is_root, bool_)
      .output(slope)
      .map(slope.shape());
  if (!mean_grad.defined()) return reduction.map_back(spread_backward, x, {mean, slope});
  return reduction.map_back(spread_backward, x, {mean, slope, mean_grad}, reduction.count());
}

/// The mean is undefined unless the definition has one.
std::pair<Tensor, Tensor> spread(const Definition& definition, const Tensor& input, const Dims& dims,
                                 const VarOptions& options) {
  const OpName op = definition.name;
  const Reduction reduction(op, input, dims, options.keepdim);
  require_float(op, input.dtype());
  // With no element, or no degree of freedom, the division gives NaN or infinity, as in PyTorch.
  const double freedom =
      reduction.count() == 0 ? 0 : std::max(static_cast<double>(reduction.count()) - options.correction, 0.0);
  launch::Call call(definition, input.device());
  call.input(input).number(freedom, compute_dtype(input.dtype()));
  const bool with_mean = &definition == &var_mean_definition || &definition == &std_mean_definition;
  const Tensor result = reduction.add_output(call, input.dtype(), input.device());
  const Tensor mean = with_mean ? reduction.add_output(call, input.dtype(), input.device()) : Tensor();
  reduction.run(call);
  if (tracks(input)) {
    const bool is_root = &definition == &std_definition || &definition == &std_mean_definition;
    record(op, {input}, with_mean ? std::vector{result, mean} : std::vector{result}, {input},
           [=](const Backward& backward) -> Gradients {
             return {variance_gradient(reduction, backward, freedom, is_root)};
           });
  }
  return {result, mean};
}

}  // namespace
}  // namespace ops

Tensor Tensor::var(const Dims& dim, const VarOptions& options) const {
  return ops::spread(ops::var_definition, *this, dim, options).first;
}
Tensor Tensor::std(const Dims& dim, const VarOptions& options) const {
  return ops::spread(ops::std_definition, *this, dim, options).first;
}
std::pair<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dim, const VarOptions& options) {
  return ops::spread(ops::var_mean_definition, input, dim, options);
}
std::pair<Tensor, Tensor> std_mean(const Tensor& input, const Dims& dim, const VarOptions& options) {
  return ops::spread(ops::std_mean_definition, input, dim, options);
}

}  // namespace kiln
