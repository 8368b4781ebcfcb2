// Random tensors.

#include <bit>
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
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/operands.h"

namespace kiln {
namespace {

using jit::Expr;
using launch::RecipeBuilder;
__extension__ using WideInteger = __int128;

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

/// The Box-Muller transform. The mean and the deviation may be tensors.
void build_normal(RecipeBuilder& builder) {
  const DType dtype = compute_dtype(builder.promoted());
  const Expr radius = sqrt(-2 * log(1 - ops::random_uniform(builder, dtype, 0)));
  const Expr angle = 2 * std::numbers::pi * ops::random_uniform(builder, dtype, 1);
  Expr deviation = builder.promoted_value(first_number + 1);
  if (builder.role(first_number + 1) == launch::Role::input)
    deviation = where(require(deviation >= 0, jit::Fault::invalid_distribution), deviation, 0);
  builder.result(builder.promoted_value(first_number) + deviation * (radius * cos(angle)));
}

void build_randint(RecipeBuilder& builder) {
  const Expr low = builder.value(first_number);
  const Expr range = builder.value(first_number + 1) - low;
  // AVX2 has no conversion from int64 to a float.
  const bool in_vectors = !is_floating_point(builder.promoted());
  const Expr high_bits = ops::random_word(builder, 0, in_vectors);
  const Expr low_bits = ops::random_word(builder, 1, in_vectors);
  builder.result(low + jit::call(in_vectors ? "random_integer" : "random_below", jit::Type::i64,
                                 {high_bits, low_bits, range}));
}

/// The first number is the mean. The uniform value is moved off 0, since users divide by the result.
void build_exponential(RecipeBuilder& builder) {
  const DType dtype = compute_dtype(builder.promoted());
  const Expr uniform = ops::random_uniform(builder, dtype);
  const double least = dtype == float64 ? 0x1p-53 : 0x1p-24;
  builder.result(-log1p(-where(uniform > 0, uniform, least)) * builder.value(first_number));
}

/// After the draw comes only the probability.
void build_bernoulli(RecipeBuilder& builder) {
  const Expr p = builder.value(first_number);
  const Expr is_one = ops::random_uniform(builder, launch::dtype_of(p.type())) < p;
  if (builder.role(first_number) == launch::Role::number) return builder.result(is_one);
  builder.result(require((p >= 0) & (p <= 1), jit::Fault::not_a_probability) & is_one);
}

constexpr launch::Definition bernoulli_definition = launch::define<build_bernoulli>("bernoulli");
constexpr launch::Definition exponential_definition = launch::define<build_exponential>("exponential");
constexpr launch::Definition uniform_definition = launch::define<build_uniform>("uniform");
constexpr launch::Definition normal_definition = launch::define<build_normal>("normal");
constexpr launch::Definition randint_definition = launch::define<build_randint>("randint");

const launch::Registration random_registration{&uniform_definition, &normal_definition, &randint_definition,
                                               &bernoulli_definition, &exponential_definition};

void draw_into(const launch::Definition& definition, const Tensor& target, const Operand& a, const Operand& b,
               DType number_dtype, const std::optional<Generator>& generator) {
  const ops::Draw draw(target.shape(), target.device(), generator);
  launch::Call call(definition, target.device());
  draw.add_to(call);
  call.operand(a, number_dtype).operand(b, number_dtype).output(target).map(target.shape());
}

void check_float(OpName op, const Tensor& target) {
  if (!is_floating_point(impl(target, op).dtype))
    fail(op, "expected a floating-point dtype, got {}; randint draws integers", target.dtype());
}

Tensor standard(OpName op, const launch::Definition& definition, Tensor result,
                const TensorOptions& options) {
  check_float(op, result);
  draw_into(definition, result, 0, 1, compute_dtype(result.dtype()), options.generator);
  return autograd::with_grad_option(std::move(result), options);
}

/// The target's old value no longer counts, and nor do the sources.
void record_redraw(ops::Write& write, std::size_t sources = 0) {
  if (!write.tracks()) return;
  write.record({}, [sources](const ops::Backward& backward) {
    return ops::Gradients(1 + sources, zeros_like(backward.grad()));
  });
}

/// `a` and `b` must fit the target's dtype, and so must `width`.
Tensor redraw(OpName op, const launch::Definition& definition, const Tensor& target, double a, double b,
              const GeneratorOptions& options, double width = 0) {
  check_float(op, target);
  check_fits(op, a, target.dtype());
  check_fits(op, b, target.dtype());
  if (width > largest_finite(target.dtype()))
    fail(op, "the range from {} to {} is wider than {} can hold", a, b, target.dtype());
  ops::Write write(op, target);
  draw_into(definition, target, a, b, compute_dtype(target.dtype()), options.generator);
  record_redraw(write);
  return target;
}

void check_normal(OpName op, double mean, double deviation) {
  if (!(deviation >= 0)) fail(op, "std cannot be negative, got {}", deviation);
  if (!std::isfinite(mean) || !std::isfinite(deviation))
    fail(op, "mean and std must be finite, got {} and {}", mean, deviation);
}

void draw_bits(const Tensor& target, const Operand& p, const std::optional<Generator>& generator) {
  const ops::Draw draw(target.shape(), target.device(), generator);
  launch::Call call(bernoulli_definition, target.device());
  draw.add_to(call);
  call.operand(p, target.dtype() == float64 ? float64 : float32).output(target).map(target.shape());
}

/// The bits of a float dtype's significand, the implied one included.
int significant_bits(DType dtype) {
  if (dtype == float16) return 11;
  if (dtype == bfloat16) return 8;
  return dtype == float32 ? 24 : 53;
}

/// The nearest integer that a float dtype holds, at or above `value` if `up`, and else at or below it.
WideInteger held_integer(WideInteger value, DType dtype, bool up) {
  const auto size = static_cast<std::uint64_t>(value < 0 ? -value : value);
  const int lost = std::max(64 - std::countl_zero(size) - significant_bits(dtype), 0);
  const WideInteger spacing = WideInteger{1} << lost;
  return (up ? value + spacing - 1 : value) & -spacing;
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

Tensor draw_integers(OpName op, std::int64_t low, std::int64_t high, Tensor result,
                     const TensorOptions& options) {
  if (low >= high) fail(op, "low must be less than high, got {} and {}", low, high);
  const DType dtype = result.dtype();
  check_range(op, low, high - 1, dtype);
  if (is_floating_point(dtype)) {
    // Rounding must not carry a draw past a bound.
    const WideInteger first = held_integer(low, dtype, true);
    const WideInteger last = held_integer(high - 1, dtype, false);
    if (first > last) fail(op, "{} holds no integer from {} up to {}", dtype, low, high);
    low = static_cast<std::int64_t>(first);
    high = static_cast<std::int64_t>(last + 1);
  }
  draw_into(randint_definition, result, low, high, int64, options.generator);
  return autograd::with_grad_option(std::move(result), options);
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

Tensor Tensor::uniform_(double from, double to, const GeneratorOptions& options) const {
  if (!(from <= to) || !std::isfinite(to - from))
    fail("uniform_", "expected a finite range with from <= to, got {} and {}", from, to);
  return redraw("uniform_", uniform_definition, *this, from, to, options, to - from);
}

Tensor Tensor::normal_(double mean, double std, const GeneratorOptions& options) const {
  check_normal("normal_", mean, std);
  return redraw("normal_", normal_definition, *this, mean, std, options);
}

Tensor Tensor::exponential_(double lambd, const GeneratorOptions& options) const {
  constexpr OpName op = "exponential_";
  if (!(lambd > 0)) fail(op, "lambd must be positive, got {}", lambd);
  return redraw(op, exponential_definition, *this, 1 / lambd, 0, options);
}

Tensor randint(std::int64_t low, std::int64_t high, const Dims& size, const TensorOptions& options) {
  return draw_integers("randint", low, high, ops::create("randint", size, options, int64), options);
}

Tensor randint_like(const Tensor& input, std::int64_t low, std::int64_t high, const TensorOptions& options) {
  return draw_integers("randint_like", low, high, ops::create_like("randint_like", input, options), options);
}

Tensor normal(const Operand& mean, const Operand& std, const GeneratorOptions& options) {
  constexpr OpName op = "normal";
  const ops::Meeting meeting(op, {mean, std});
  if (meeting.has_cpu_scalars()) {
    std::vector<Tensor> moved;
    const std::vector<Operand> both = ops::on_device({mean, std}, meeting.device(), moved);
    return normal(both[0], both[1], options);
  }
  if (!mean.is_tensor() && !std.is_tensor())
    fail(op, "mean or std must be a tensor; with two numbers, give the size too");
  const DType dtype = (mean.is_tensor() ? mean : std).tensor().dtype();
  for (const Operand& operand : {mean, std}) {
    ops::type_of(op, operand);
    if (operand.is_tensor()) check_float(op, operand.tensor());
    if (operand.is_number()) check_fits(op, operand.number(), dtype);
  }
  check_normal(op, mean.number().to<double>(), std.number().to<double>());
  Tensor result = allocate_strided(meeting.shape(), meeting.result_strides(), dtype, meeting.device());
  draw_into(normal_definition, result, mean, std, compute_dtype(dtype), options.generator);
  return result;
}

Tensor normal(double mean, double std, const Dims& size, const TensorOptions& options) {
  constexpr OpName op = "normal";
  check_normal(op, mean, std);
  Tensor result =
      redraw(op, normal_definition, ops::create(op, size, options), mean, std, {options.generator});
  return autograd::with_grad_option(std::move(result), options);
}

Tensor bernoulli(const Tensor& input, const GeneratorOptions& options) {
  check_float("bernoulli", input);
  Tensor result = allocate_like(input, input.dtype());
  draw_bits(result, input, options.generator);
  return result;
}

Tensor bernoulli_(const Tensor& input, const Operand& p, const GeneratorOptions& options) {
  constexpr OpName op = "bernoulli_";
  ops::type_of(op, p);
  if (p.is_tensor()) check_float(op, p.tensor());
  if (const auto number = p.number().to<double>(); !(number >= 0 && number <= 1))
    fail(op, "p must be between 0 and 1, got {}", number);
  const ops::Meeting meeting(op, {p}, &input);
  if (meeting.has_cpu_scalars()) return bernoulli_(input, p.tensor().to(meeting.device()), options);
  const Tensor source = p.is_tensor() ? p.tensor().detach() : Tensor();
  ops::Write write(op, input, {p.is_tensor() ? &source : nullptr});
  draw_bits(input, p, options.generator);
  record_redraw(write, 1);
  return input;
}

Tensor randperm(std::int64_t n, const TensorOptions& options) {
  if (n < 0) fail("randperm", "n cannot be negative, got {}", n);
  TensorOptions as_asked = options;
  as_asked.dtype = options.dtype.value_or(int64);
  check_range("randperm", 0, std::max<std::int64_t>(n - 1, 0), *as_asked.dtype);
  if (is_floating_point(*as_asked.dtype) && n - 1 > std::int64_t{1} << significant_bits(*as_asked.dtype))
    fail("randperm", "{} cannot tell {} integers apart", *as_asked.dtype, n);
  backend::refuse_capture("randperm", "the host shuffles; sort the result of rand instead");
  // A Fisher-Yates shuffle is serial, so the host does it, with bits from the device's kernel.
  const std::vector<std::int64_t> bits =
      randint(0, INT64_MAX, Dims(n), {.device = options.device, .generator = options.generator})
          .to_vector<std::int64_t>();
  std::vector<std::int64_t> order(n);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t i = n - 1; i > 0; --i) std::swap(order[i], order[bits[i] % (i + 1)]);
  return tensor(order, as_asked);
}

}  // namespace kiln
