// Distances and angles between vectors. Each is a reduction over both operands, broadcast, and so is each
// gradient: no tensor of all the differences is ever made.

#include <cmath>

#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/indexing.h"
#include "kiln/matmul.h"
#include "ops/autocast/autocast.h"
#include "ops/matmul/product.h"
#include "ops/reductions/reduction.h"
#include "ops/views/views.h"

namespace kiln {
namespace {

using jit::Expr;
using jit::Exprs;
using launch::RecipeBuilder;

/// No square of a narrower float leaves float64's range.
Expr as_double(const Expr& x) { return cast(x, jit::Type::f64); }

// The first two arguments of every kernel here are the two vectors' elements.
Expr gap_between(const RecipeBuilder& builder) { return builder.value(0) - builder.value(1); }

void build_distance_0(RecipeBuilder& builder) {
  builder.result(builder.sum({ceil(minimum(abs(gap_between(builder)), 1))})[0]);
}
void build_distance_1(RecipeBuilder& builder) { builder.result(builder.sum({abs(gap_between(builder))})[0]); }
void build_distance_2(RecipeBuilder& builder) {
  const Expr gap = as_double(gap_between(builder));
  builder.result(sqrt(builder.sum({gap * gap})[0]));
}
void build_distance_max(RecipeBuilder& builder) {
  builder.result(
      builder.reduce({abs(gap_between(builder))}, {0},
                     [](const Exprs& a, const Exprs& b) -> Exprs { return {maximum(a[0], b[0])}; })[0]);
}
/// The gaps are measured in units of the greatest one, so that their powers stay in range.
void build_distance_p(RecipeBuilder& builder) {
  const Expr greatest = builder.value(2);
  const Expr p = builder.value(3);
  const Expr unit = where((greatest > 0) & (greatest < highest(greatest.type())), greatest, 1);
  const Expr sum = builder.sum({pow(abs(gap_between(builder)) / unit, p)})[0];
  builder.result(as_double(unit) * pow(as_double(sum), 1 / as_double(p)));
}

// The slope of a distance in one of its gaps.
Expr slope_0(const Expr& gap, const Expr& /*distance*/, const Expr& /*p*/) { return constant(0, gap.type()); }
Expr slope_1(const Expr& gap, const Expr& /*distance*/, const Expr& /*p*/) { return sign(gap); }
Expr slope_2(const Expr& gap, const Expr& distance, const Expr& /*p*/) {
  return where(distance == 0, 0, gap / distance);
}
Expr slope_max(const Expr& gap, const Expr& distance, const Expr& /*p*/) {
  return where(abs(gap) == distance, sign(gap), 0);
}
Expr slope_p(const Expr& gap, const Expr& distance, const Expr& p) {
  return where(gap == 0, 0, sign(gap) * pow(abs(gap) / distance, p - 1));
}

template <Expr (*slope)(const Expr&, const Expr&, const Expr&)>
void build_distance_gradient(RecipeBuilder& builder) {
  builder.result(
      builder.sum({builder.value(3) * slope(gap_between(builder), builder.value(2), builder.value(4))})[0]);
}

struct DistanceKernels {
  launch::Definition forward;
  launch::Definition backward;
};

constexpr DistanceKernels distance_0{
    launch::define<build_distance_0>("cdist", "zero"),
    launch::define<build_distance_gradient<slope_0>>("cdist", "zero.backward")};
constexpr DistanceKernels distance_1{
    launch::define<build_distance_1>("cdist", "one"),
    launch::define<build_distance_gradient<slope_1>>("cdist", "one.backward")};
constexpr DistanceKernels distance_2{
    launch::define<build_distance_2>("cdist", "two"),
    launch::define<build_distance_gradient<slope_2>>("cdist", "two.backward")};
constexpr DistanceKernels distance_max{
    launch::define<build_distance_max>("cdist", "max"),
    launch::define<build_distance_gradient<slope_max>>("cdist", "max.backward")};
constexpr DistanceKernels distance_p{
    launch::define<build_distance_p>("cdist", "power"),
    launch::define<build_distance_gradient<slope_p>>("cdist", "power.backward")};

/// The results are the cosine, and for the gradient its float64 value and the two norms.
void build_cosine(RecipeBuilder& builder) {
  const Expr a = as_double(builder.value(0));
  const Expr b = as_double(builder.value(1));
  const Expr eps = builder.value(2);
  const Exprs sums = builder.sum({a * b, a * a, b * b});
  const Expr cosine = sums[0] / maximum(sqrt(sums[1]), eps) / maximum(sqrt(sums[2]), eps);
  for (const Expr& result : {cosine, cosine, sqrt(sums[1]), sqrt(sums[2])}) builder.result(result);
}

/// As in PyTorch, a norm that is raised to `eps` still has its own slope.
void build_cosine_gradient(RecipeBuilder& builder) {
  const Expr own_norm = builder.value(4);
  const Expr eps = builder.value(6);
  const Expr own = where(own_norm == 0, 0, as_double(builder.value(0)) / own_norm);
  const Expr other = as_double(builder.value(1)) / maximum(builder.value(5), eps);
  const Expr slope = (other - builder.value(3) * own) / maximum(own_norm, eps);
  builder.result(builder.sum({as_double(builder.value(2)) * slope})[0]);
}

constexpr launch::Definition cosine_definition = launch::define<build_cosine>("cosine_similarity");
constexpr launch::Definition cosine_gradient_definition =
    launch::define<build_cosine_gradient>("cosine_similarity", "backward");

const launch::Registration distances_registration{
    &distance_0.forward,   &distance_0.backward,   &distance_1.forward, &distance_1.backward,
    &distance_2.forward,   &distance_2.backward,   &distance_p.forward, &distance_p.backward,
    &distance_max.forward, &distance_max.backward, &cosine_definition,  &cosine_gradient_definition};

const DistanceKernels& distance_kernels(double p) {
  if (std::isinf(p)) return distance_max;
  if (p == 0) return distance_0;
  if (p == 1) return distance_1;
  return p == 2 ? distance_2 : distance_p;
}

/// Runs a kernel whose terms, over `shape`, add up to the gradient of `operand`.
Tensor summed_for_operand(launch::Call& call, const Dims& shape, const Tensor& operand) {
  const int lead = shape.size() - impl(operand).rank();
  DimMask repeated = all_dims(lead);
  for (int d = lead; d < shape.size(); ++d) {
    if (operand.size(d - lead) == 1) repeated |= DimMask{1} << d;
  }
  const ops::Reduction reduction(shape, repeated, true);
  const Tensor grad = reduction.add_output(call, operand.dtype(), operand.device());
  reduction.run(call);
  return grad.view(operand.shape());
}

/// Along the last dimension of `shape`, in the dtype that computes.
Tensor measured(const DistanceKernels& kernels, const Tensor& a, const Tensor& b, const Dims& shape,
                double p) {
  const DType wide = compute_dtype(a.dtype());
  launch::Call call(kernels.forward, a.device());
  call.input(a).input(b);
  Tensor greatest;
  if (&kernels == &distance_p) {
    greatest = measured(distance_max, a, b, shape, p).unsqueeze(-1);
    call.input(greatest).number(p, wide);
  }
  const ops::Reduction reduction(shape, DimMask{1} << (shape.size() - 1), false);
  Tensor distances = reduction.add_output(call, wide, a.device());
  reduction.run(call);
  return distances;
}

Tensor all_distances(OpName op, const Tensor& x1, const Tensor& x2, double p) {
  const ops::Autocast cast(op, x1, x2);
  if (cast.dtype(x1) || cast.dtype(x2)) return all_distances(op, cast(x1), cast(x2), p);
  ops::check_alike(op, impl(x1, op), impl(x2, op));
  if (!x1.is_floating_point()) fail(op, "expected a floating-point dtype, got {}", x1.dtype());
  if (x1.dim() < 2 || x2.dim() < 2 || x1.size(-1) != x2.size(-1))
    fail(op, "expected shapes [..., P, M] and [..., R, M], got {} and {}", x1.shape(), x2.shape());
  if (!(p >= 0)) fail(op, "p cannot be negative, got {}", p);
  const Tensor a = ops::on_behalf_of(op, [&] { return x1.unsqueeze(-2); });
  const Tensor b = ops::on_behalf_of(op, [&] { return x2.unsqueeze(-3); });
  Dims shape = a.shape();
  broadcast_into(op, shape, b.shape());
  checked_numel(op, shape);
  const DistanceKernels& kernels = distance_kernels(p);
  const Tensor distances = measured(kernels, a, b, shape, p);
  Tensor result = distances.to(a.dtype());
  if (!ops::tracks(a, b)) return result;
  ops::record(op, {a, b}, {result}, {a, b, distances}, [&kernels, shape, p](const ops::Backward& backward) {
    const Tensor distance = backward.saved(2).unsqueeze(-1);
    const Tensor grad = backward.grad().unsqueeze(-1);
    ops::Gradients grads(2);
    for (const std::size_t own : {0, 1}) {
      if (!backward.needs(own)) continue;
      launch::Call call(kernels.backward, grad.device());
      call.input(backward.saved(own)).input(backward.saved(1 - own)).input(distance).input(grad);
      grads[own] = summed_for_operand(call.number(p, distance.dtype()), shape, backward.saved(own));
    }
    return grads;
  });
  return result;
}

}  // namespace

Tensor cdist(const Tensor& x1, const Tensor& x2, double p) { return all_distances("cdist", x1, x2, p); }

Tensor nn::functional::pdist(const Tensor& input, double p) {
  constexpr OpName op = "pdist";
  if (impl(input, op).rank() != 2) fail(op, "expected a matrix, got shape {}", input.shape());
  const Tensor square = all_distances(op, input, input, p);
  const std::int64_t count = input.size(0);
  const TensorOptions integers{.dtype = int64, .device = input.device()};
  // Before the pairs of row i come i * count elements of the square, of which 1 + 2 + ... + i are skipped.
  const Tensor rows = arange(0, count + 1, 1, integers);
  const Tensor skipped = rows.cumsum(0);
  const Tensor pairs = arange(0, count * (count - 1) / 2, 1, integers);
  const Tensor next_rows = searchsorted(rows * count - skipped, pairs, {.right = true});
  return square.take(pairs + skipped.take(next_rows));
}

Tensor nn::functional::cosine_similarity(const Tensor& x1, const Tensor& x2, std::int64_t dim, double eps) {
  constexpr OpName op = "cosine_similarity";
  const ops::Autocast cast(op, x1, x2);
  if (cast.dtype(x1) || cast.dtype(x2)) return cosine_similarity(cast(x1), cast(x2), dim, eps);
  Dims shape = impl(x1, op).shape;
  broadcast_into(op, shape, impl(x2, op).shape);
  checked_numel(op, shape);
  const DType dtype = result_type(x1, x2);
  if (!is_floating_point(dtype)) fail(op, "expected a floating-point dtype, got {}", dtype);
  if (!(eps >= 0)) fail(op, "eps cannot be negative, got {}", eps);
  const ops::Reduction reduction(shape, dim_mask(op, dim, shape.size()) & all_dims(shape.size()), false);
  launch::Call call(cosine_definition, x1.device());
  call.input(x1).input(x2).number(eps, float64);
  Tensor result = reduction.add_output(call, dtype, x1.device());
  const Tensor cosine = reduction.add_output(call, float64, x1.device());
  const Tensor norm1 = reduction.add_output(call, float64, x1.device());
  const Tensor norm2 = reduction.add_output(call, float64, x1.device());
  reduction.run(call);
  if (!ops::tracks(x1, x2)) return result;
  ops::record(
      op, {x1, x2}, {result},
      {x1, x2, reduction.unsqueezed(norm1), reduction.unsqueezed(norm2), reduction.unsqueezed(cosine)},
      [reduction, eps](const ops::Backward& backward) {
        const Tensor grad = reduction.unsqueezed(backward.grad());
        ops::Gradients grads(2);
        for (const std::size_t own : {0, 1}) {
          if (!backward.needs(own)) continue;
          launch::Call terms(cosine_gradient_definition, grad.device());
          terms.input(backward.saved(own)).input(backward.saved(1 - own)).input(grad);
          terms.input(backward.saved(4)).input(backward.saved(2 + own)).input(backward.saved(3 - own));
          grads[own] = summed_for_operand(terms.number(eps, float64), reduction.shape(), backward.saved(own));
        }
        return grads;
      });
  return result;
}

}  // namespace kiln
