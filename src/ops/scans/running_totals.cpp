// cumsum, cumprod and logcumsumexp. Their totals are kept in float64 or int64.

#include <numbers>

#include "autograd/history.h"
#include "ops/autocast/autocast.h"
#include "ops/scans/scan.h"
#include "ops/tensor/copies.h"

namespace kiln {
namespace ops {
namespace {

using jit::Expr;
using jit::Exprs;
using launch::Definition;
using launch::RecipeBuilder;

// The tensors of a scan, as `ScanBuilder` numbers them. Only backward has the last two.
enum ScanTensor : std::uint8_t { scan_input, scan_result, scan_grad, scan_forward };

Expr widest_value(const RecipeBuilder& builder, const Expr& x) {
  return cast(x, is_floating_point(builder.promoted()) ? jit::Type::f64 : jit::Type::i64);
}

void build_running(RecipeBuilder& builder, ScanTraits traits, const Expr& identity,
                   RecipeBuilder::Combine combine) {
  ScanBuilder scan(builder, traits);
  const Expr x = widest_value(builder, scan.read(scan_input));
  scan.write(scan_result, scan.accumulate({x}, {identity}, combine)[0]);
}

void build_cumsum(RecipeBuilder& builder) {
  build_running(builder, {.is_arithmetic = true}, 0,
                [](const Exprs& a, const Exprs& b) -> Exprs { return {a[0] + b[0]}; });
}

void build_cumprod(RecipeBuilder& builder) {
  build_running(builder, {.is_arithmetic = true}, 1,
                [](const Exprs& a, const Exprs& b) -> Exprs { return {a[0] * b[0]}; });
}

void build_logcumsumexp(RecipeBuilder& builder) {
  build_running(builder, {}, lowest(jit::Type::f64), [](const Exprs& a, const Exprs& b) -> Exprs {
    // Equal infinities have no difference.
    return {maximum(a[0], b[0]) + where(a[0] == b[0], std::numbers::ln2, log1p(exp(-abs(a[0] - b[0]))))};
  });
}

/// Solves `r[i] = grad[i] + factor[i] * r[i + 1]`. A total is the map from the `r` before it to that after.
Expr carried_gradient(ScanBuilder& scan, const Expr& factor) {
  const auto compose = [](const Exprs& a, const Exprs& b) -> Exprs {
    return {a[0] * b[0], b[1] + where(a[1] == 0, 0, b[0] * a[1])};
  };
  return scan.accumulate({factor, cast(scan.read(scan_grad), jit::Type::f64)}, {1, 0}, compose)[1];
}

/// It divides by nothing, so zeros need no care.
void build_cumprod_backward(RecipeBuilder& builder) {
  ScanBuilder scan(builder, {.is_reversed = true});
  const Expr carried = carried_gradient(scan, cast(scan.read_next(scan_input, 0), jit::Type::f64));
  scan.write(scan_result, cast(scan.read_previous(scan_forward, 1), jit::Type::f64) * carried);
}

/// No exponent is positive, since the results never fall.
void build_logcumsumexp_backward(RecipeBuilder& builder) {
  ScanBuilder scan(builder, {.is_reversed = true});
  const Expr y = scan.read(scan_forward);
  const Expr carried = carried_gradient(scan, exp(y - scan.read_next(scan_forward, y)));
  scan.write(scan_result, exp(cast(scan.read(scan_input), jit::Type::f64) - y) * carried);
}

constexpr Definition cumsum_definition = launch::define<build_cumsum>("cumsum");
constexpr Definition cumprod_definition = launch::define<build_cumprod>("cumprod");
constexpr Definition cumprod_backward = launch::define<build_cumprod_backward>("cumprod", "backward");
constexpr Definition logcumsumexp_definition = launch::define<build_logcumsumexp>("logcumsumexp");
constexpr Definition logcumsumexp_backward =
    launch::define<build_logcumsumexp_backward>("logcumsumexp", "backward");

const launch::Registration running_totals_registration{&cumsum_definition, &cumprod_definition,
                                                       &cumprod_backward, &logcumsumexp_definition,
                                                       &logcumsumexp_backward};

/// Nothing is recorded. With `converts`, the input first takes the result's dtype.
Tensor running_totals(const Definition& definition, const Tensor& input, int dim, DType dtype,
                      bool converts = false) {
  Tensor result = allocate(definition.name, input.shape(), dtype, input.device());
  if (converts && dtype != input.dtype()) {
    copy_into(result, input);
    run_scan(definition, {result, result}, dim);
  } else {
    run_scan(definition, {scannable(input), result}, dim);
  }
  return result;
}

/// All but cumsum's read the input, which is saved.
Derivative running_derivative(const Definition& definition, int dim) {
  if (&definition == &cumsum_definition) {
    return [dim](const Backward& backward) -> Gradients {
      return {backward.grad().flip(dim).cumsum(dim).flip(dim)};
    };
  }
  return [&definition, dim](const Backward& backward) -> Gradients {
    const Tensor input = scannable(backward.saved(0));
    // The results as they were before rounding, which may have made them 0 or infinite.
    const Tensor forward = running_totals(definition, input, dim, float64);
    const Tensor result = allocate(definition.name, input.shape(), input.dtype(), input.device());
    run_scan(&definition == &cumprod_definition ? cumprod_backward : logcumsumexp_backward,
             {input, result, scannable(backward.grad()), forward}, dim);
    return {result};
  };
}

int running_dim(OpName op, const Tensor& input, std::int64_t dim, DType dtype) {
  if (dtype == bool_) fail(op, "the result cannot be bool; give an integer dtype");
  return wrap_dim(op, dim, impl(input).rank());
}

Tensor run_totals(const Definition& definition, const Tensor& input, std::int64_t dim,
                  const DTypeOptions& options) {
  const OpName op = definition.name;
  const DType own = impl(input, op).dtype;
  const DType dtype =
      Autocast(op, input).dtype(input, options.dtype).value_or(is_floating_point(own) ? own : int64);
  const int along = running_dim(op, input, dim, dtype);
  Tensor result = running_totals(definition, input, along, dtype, options.dtype.has_value());
  if (tracks(input) && result.is_floating_point()) {
    record(op, {input}, {result}, {&definition == &cumsum_definition ? Tensor() : input},
           running_derivative(definition, along));
  }
  return result;
}

Tensor run_totals_in_place(OpName op, const Definition& definition, const Tensor& target, std::int64_t dim,
                           const DTypeOptions& options) {
  const DType own = impl(target, op).dtype;
  if (options.dtype.value_or(own) != own)
    fail(op, "dtype must be the target's {}, got {}", own, *options.dtype);
  const int along = running_dim(op, target, dim, own);
  Write write(op, target);
  const Tensor saved = write.tracks() && &definition != &cumsum_definition ? write.keep(target) : Tensor();
  if (target.is_contiguous()) {
    run_scan(definition, {target, target}, along);
  } else {
    copy_into(target, running_totals(definition, target, along, own));
  }
  if (write.tracks()) write.record({saved}, running_derivative(definition, along));
  return target;
}

}  // namespace
}  // namespace ops

Tensor Tensor::cumsum(std::int64_t dim, const DTypeOptions& options) const {
  return ops::run_totals(ops::cumsum_definition, *this, dim, options);
}
Tensor Tensor::cumsum_(std::int64_t dim, const DTypeOptions& options) const {
  return ops::run_totals_in_place("cumsum_", ops::cumsum_definition, *this, dim, options);
}
Tensor Tensor::cumprod(std::int64_t dim, const DTypeOptions& options) const {
  return ops::run_totals(ops::cumprod_definition, *this, dim, options);
}
Tensor Tensor::cumprod_(std::int64_t dim, const DTypeOptions& options) const {
  return ops::run_totals_in_place("cumprod_", ops::cumprod_definition, *this, dim, options);
}

Tensor Tensor::logcumsumexp(std::int64_t dim) const {
  constexpr OpName op = "logcumsumexp";
  if (!kiln::is_floating_point(impl(*this, op).dtype))
    fail(op, "expected a floating-point dtype, got {}", dtype());
  return ops::run_totals(ops::logcumsumexp_definition, *this, dim, {});
}

}  // namespace kiln
