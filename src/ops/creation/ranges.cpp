// New tensors whose elements follow from their positions.

#include <cmath>

#include "autograd/gradients.h"
#include "core/element.h"
#include "kiln/creation.h"
#include "launch/call.h"
#include "ops/creation/creation.h"

namespace kiln {
namespace {

using jit::Expr;
using launch::RecipeBuilder;

void build_arange(RecipeBuilder& builder) {
  const Expr start = builder.value(1);
  builder.result(start + builder.value(2) * cast(builder.value(0), start.type()));
}

/// Each half is counted from its own end, so that both ends are exact.
void build_linspace(RecipeBuilder& builder) {
  const Expr i = cast(builder.value(0), jit::Type::f64);
  const Expr start = builder.value(1);
  const Expr end = builder.value(2);
  const Expr step = builder.value(3);
  const Expr last = builder.value(4);
  builder.result(where((i == 0) | (2 * i < last), start + step * i, end - step * (last - i)));
}

void build_eye(RecipeBuilder& builder) { builder.result(builder.value(0) == 0); }

constexpr launch::Definition arange_definition = launch::define<build_arange>("arange");
constexpr launch::Definition linspace_definition = launch::define<build_linspace>("linspace");
constexpr launch::Definition eye_definition = launch::define<build_eye>("eye");

const launch::Registration ranges_registration{&arange_definition, &linspace_definition, &eye_definition};

std::int64_t arange_size(Scalar start, Scalar end, Scalar step, bool all_integers) {
  constexpr OpName op = "arange";
  const auto first = start.to<double>();
  const auto last = end.to<double>();
  const auto stride = step.to<double>();
  if (stride == 0 || std::isnan(stride)) fail(op, "the step must be a non-zero number, got {}", step);
  if (!std::isfinite(first) || !std::isfinite(last))
    fail(op, "the bounds must be finite, got {} and {}", start, end);
  if (stride > 0 ? last < first : last > first)
    fail(op, "a step of {} never leads from {} to {}", step, start, end);
  const double count = std::ceil((last - first) / stride);
  if (count >= 0x1p62) fail(op, "the size from {} to {} by {} overflows 64 bits", start, end, step);
  if (!all_integers) return static_cast<std::int64_t>(count);

  // A double would round large bounds.
  __extension__ using Wide = __int128;
  const Wide distance = Wide{end.to<std::int64_t>()} - start.to<std::int64_t>();
  const Wide each = step.to<std::int64_t>();
  return static_cast<std::int64_t>((distance + each - (each > 0 ? 1 : -1)) / each);
}

}  // namespace

Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options) {
  if (options.dtype == bool_) fail("arange", "bool is not supported");
  if (options.dtype && !is_floating_point(*options.dtype) && std::fabs(step.to<double>()) < 1) {
    fail("arange", "the step must not be zero, and {} is zero as {}", step, *options.dtype);
  }
  // PyTorch counts an int64 range from the truncated numbers.
  for (Scalar* number : {&start, &end, &step}) {
    if (options.dtype == int64 && std::fabs(number->to<double>()) < 0x1p63)
      *number = number->to<std::int64_t>();
  }
  const bool all_integers =
      !start.is_floating_point() && !end.is_floating_point() && !step.is_floating_point();
  Tensor result = ops::create("arange", arange_size(start, end, step, all_integers), options,
                              all_integers ? int64 : float32);
  const DType arithmetic = result.is_floating_point() ? float64 : int64;
  launch::Call call(arange_definition, result.device());
  call.counter(impl(result).layout())
      .number(start, arithmetic)
      .number(step, arithmetic)
      .output(result)
      .map(result.shape());
  return autograd::with_grad_option(std::move(result), options);
}

Tensor linspace(Scalar start, Scalar end, std::int64_t steps, const TensorOptions& options) {
  if (steps < 0) fail("linspace", "steps cannot be negative, got {}", steps);
  if (options.dtype == bool_) fail("linspace", "bool is not supported");
  Tensor result = ops::create("linspace", steps, options);
  for (const Scalar value : {start, end}) check_fits("linspace", value, result.dtype());
  // As in PyTorch, an integer dtype truncates the ends before the steps are taken.
  const auto bound = [&](Scalar value) {
    return result.is_floating_point() ? value.to<double>() : std::trunc(value.to<double>());
  };
  const auto intervals = static_cast<double>(steps - 1);
  double step = steps > 1 ? (bound(end) - bound(start)) / intervals : 0;
  // The distance can overflow where no element does. Two elements are the ends, and need no step.
  if (std::isinf(step)) step = steps == 2 ? 0 : bound(end) / intervals - bound(start) / intervals;
  launch::Call call(linspace_definition, result.device());
  call.counter(impl(result).layout())
      .number(bound(start), float64)
      .number(bound(end), float64)
      .number(step, float64);
  call.number(steps - 1, float64).output(result).map(result.shape());
  return autograd::with_grad_option(std::move(result), options);
}

Tensor eye(std::int64_t n, const TensorOptions& options) { return eye(n, n, options); }

Tensor eye(std::int64_t n, std::int64_t m, const TensorOptions& options) {
  Tensor result = ops::create("eye", {n, m}, options);
  const Dims column_minus_row{-1, 1};
  launch::Call(eye_definition, result.device())
      .counter({&result.shape(), &column_minus_row})
      .output(result)
      .map(result.shape());
  return autograd::with_grad_option(std::move(result), options);
}

}  // namespace kiln
