// Random tensors.

#include <cmath>
#include <numbers>
#include <numeric>

#include "autograd/gradients.h"
#include "autograd/history.h"
#include "backends/capture_stream.h"
#include "core/element.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "ops/creation/creation.h"
#include "ops/creation/philox.h"

namespace kiln {
namespace {

using jit::Expr;
using launch::RecipeBuilder;

// After the draw's arguments, each of these kernels has two numbers.
constexpr int first_number = ops::Draw::argument_count;

void build_uniform(RecipeBuilder& builder) {
  const Expr from = builder.value(first_number);
  const Expr to = builder.value(first_number + 1);
  const jit::Type stored = launch::type_of(builder.promoted());
  const Expr value = cast(from + ops::random_uniform(builder, builder.promoted()) * (to - from), stored);
  // Rounding can reach the end, which is excluded.
  builder.result(where(value < cast(to, stored), value, from));
}

/// The Box-Muller transform.
void build_normal(RecipeBuilder& builder) {
  const DType dtype = compute_dtype(builder.promoted());
  const Expr radius = sqrt(-2 * log(1 - ops::random_uniform(builder, dtype, 0)));
  const Expr angle = 2 * std::numbers::pi * ops::random_uniform(builder, dtype, 1);
  builder.result(builder.value(first_number) + builder.value(first_number + 1) * (radius * cos(angle)));
}

void build_randint(RecipeBuilder& builder) {
  const Expr low = builder.value(first_number);
  const Expr range = builder.value(first_number + 1) - low;
  builder.result(low + jit::call("random_below", jit::Type::i64,
                                 {ops::random_word(builder, 0), ops::random_word(builder, 1), range}));
}

constexpr launch::Definition uniform_definition = launch::define<build_uniform>("uniform");
constexpr launch::Definition normal_definition = launch::define<build_normal>("normal");
constexpr launch::Definition randint_definition = launch::define<build_randint>("randint");

const launch::Registration random_registration{&uniform_definition, &normal_definition, &randint_definition};

void draw_into(const launch::Definition& definition, const Tensor& target, Scalar a, Scalar b,
               DType number_dtype) {
  const ops::Draw draw(target.shape(), target.device());
  launch::Call call(definition, target.device());
  draw.add_to(call);
  call.number(a, number_dtype).number(b, number_dtype).output(target).map(target.shape());
}

void check_float(OpName op, const Tensor& target) {
  if (!is_floating_point(impl(target, op).dtype))
    fail(op, "expected a floating-point dtype, got {}; randint draws integers", target.dtype());
}

Tensor standard(OpName op, const launch::Definition& definition, Tensor result,
                const TensorOptions& options) {
  check_float(op, result);
  draw_into(definition, result, 0, 1, compute_dtype(result.dtype()));
  return autograd::with_grad_option(std::move(result), options);
}

Tensor redraw(OpName op, const launch::Definition& definition, const Tensor& target, double a, double b) {
  check_float(op, target);
  ops::Write write(op, target);
  draw_into(definition, target, a, b, compute_dtype(target.dtype()));
  if (write.tracks())
    write.record(
        {}, [](const ops::Backward& backward) -> ops::Gradients { return {zeros_like(backward.grad())}; });
  return target;
}

/// Refuses a dtype that cannot hold every integer from `low` to `last`.
void check_range(OpName op, std::int64_t low, std::int64_t last, DType dtype) {
  for (const std::int64_t bound : {low, last}) {
    std::uint64_t stored = 0;
    write_element(&stored, dtype, bound);
    const Scalar kept = read_element(&stored, dtype);
    const bool fits =
        is_floating_point(dtype) ? std::isfinite(kept.to<double>()) : kept.to<std::int64_t>() == bound;
    if (!fits) fail(op, "{} is out of range for {}", bound, dtype);
  }
}

}  // namespace

Tensor rand(const Dims& size, const TensorOptions& options) {
  return standard("rand", uniform_definition, ops::create("rand", size, options), options);
}

Tensor randn(const Dims& size, const TensorOptions& options) {
  return standard("randn", normal_definition, ops::create("randn", size, options), options);
}

Tensor rand_like(const Tensor& input, const TensorOptions& options) {
  return standard("rand_like", uniform_definition, ops::create_like("rand_like", input, options), options);
}

Tensor randn_like(const Tensor& input, const TensorOptions& options) {
  return standard("randn_like", normal_definition, ops::create_like("randn_like", input, options), options);
}

Tensor Tensor::uniform_(double from, double to) const {
  if (!(from <= to) || !std::isfinite(to - from))
    fail("uniform_", "expected a finite range with from <= to, got {} and {}", from, to);
  return redraw("uniform_", uniform_definition, *this, from, to);
}

Tensor Tensor::normal_(double mean, double std) const {
  if (!(std >= 0)) fail("normal_", "std cannot be negative, got {}", std);
  return redraw("normal_", normal_definition, *this, mean, std);
}

Tensor randint(std::int64_t low, std::int64_t high, const Dims& size, const TensorOptions& options) {
  if (low >= high) fail("randint", "low must be less than high, got {} and {}", low, high);
  check_range("randint", low, high - 1, options.dtype.value_or(int64));
  Tensor result = ops::create("randint", size, options, int64);
  draw_into(randint_definition, result, low, high, int64);
  return autograd::with_grad_option(std::move(result), options);
}

Tensor randperm(std::int64_t n, const TensorOptions& options) {
  if (n < 0) fail("randperm", "n cannot be negative, got {}", n);
  TensorOptions as_asked = options;
  as_asked.dtype = options.dtype.value_or(int64);
  check_range("randperm", 0, std::max<std::int64_t>(n - 1, 0), *as_asked.dtype);
  backend::refuse_capture("randperm", "the host shuffles; sort the result of rand instead");
  // A Fisher-Yates shuffle is serial, so the host does it, with bits from the device's kernel.
  const std::vector<std::int64_t> bits =
      randint(0, INT64_MAX, Dims(n), {.device = options.device}).to_vector<std::int64_t>();
  std::vector<std::int64_t> order(n);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t i = n - 1; i > 0; --i) std::swap(order[i], order[bits[i] % (i + 1)]);
  return tensor(order, as_asked);
}

}  // namespace kiln
