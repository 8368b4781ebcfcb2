// Arithmetic on two operands.

#include "kiln/elementwise.h"
#include "ops/elementwise/add.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace ops {
namespace {

/// Whether a truncating division's remainder has the wrong sign for a flooring one.
Expr falls_short(X rest, X divisor) { return (rest != 0) & ((rest < 0) != (divisor < 0)); }

Expr floored_quotient(X a, X b) {
  const Expr rest = a % b;
  const Expr correction = cast(falls_short(rest, b), a.type());
  if (!is_float(a.type())) return a / b - correction;
  // floor(a / b) is off by one where the division rounds up to a whole number. This quotient is whole but for
  // rounding.
  const Expr quotient = (a - rest) / b - correction;
  const Expr whole = floor(quotient) + cast(quotient - floor(quotient) > 0.5, a.type());
  return where(b == 0, a / b, where(quotient == 0, copysign(quotient, a / b), whole));
}

/// Equal operands share the gradient.
Exprs extremum_derivative(X grad, X a_loses, X b_loses, X tie) {
  const Expr share = where(tie, grad / 2, grad);
  return {where(a_loses, 0, share), where(b_loses, 0, share)};
}

void check_alpha(const Given& given) {
  if (given.types[2].dtype == bool_ && given.promoted != bool_)
    fail(given.name, "alpha cannot be a bool when the tensors are {}", given.promoted);
  given.require_fit(2, compute_dtype(given.promoted));
}

void check_subtraction(const Given& given) {
  if (given.types[0].dtype == bool_ || given.types[1].dtype == bool_)
    fail(given.name, "a bool cannot be subtracted or subtracted from; use ~ or logical_xor, or convert it");
  if (given.types.size() > 2) check_alpha(given);
}

constinit const Elementwise add_op{
    .name = "add",
    .formula = [](X a, X b) { return a + b; },
    .derivative =
        [](X grad, X /*a*/, X /*b*/, X /*y*/) {
          return Exprs{grad, grad};
        },
};

constinit const Elementwise add_alpha_op{
    .name = "add",
    .part = "alpha",
    .coefficients = 1,
    .check = check_alpha,
    .formula = [](X a, X b, X alpha) { return a + alpha * b; },
    .derivative =
        [](X grad, X /*a*/, X /*b*/, X alpha, X /*y*/) {
          return Exprs{grad, grad * alpha};
        },
};

constinit const Elementwise sub_op{
    .name = "sub",
    .accepts = Accepts::numbers,
    .check = check_subtraction,
    .formula = [](X a, X b) { return a - b; },
    .derivative =
        [](X grad, X /*a*/, X /*b*/, X /*y*/) {
          return Exprs{grad, -grad};
        },
};

constinit const Elementwise sub_alpha_op{
    .name = "sub",
    .part = "alpha",
    .accepts = Accepts::numbers,
    .coefficients = 1,
    .check = check_subtraction,
    .formula = [](X a, X b, X alpha) { return a - alpha * b; },
    .derivative =
        [](X grad, X /*a*/, X /*b*/, X alpha, X /*y*/) {
          return Exprs{grad, -grad * alpha};
        },
};

constinit const Elementwise mul_op{
    .name = "mul",
    .formula = [](X a, X b) { return a * b; },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          return Exprs{grad * b, grad * a};
        },
};

constinit const Elementwise div_op{
    .name = "div",
    .promotion = Promotion::to_float,
    .formula = [](X a, X b) { return a / b; },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          return Exprs{grad / b, -grad * (a / b / b)};
        },
};

constinit const Elementwise div_trunc_op{
    .name = "div",
    .part = "trunc",
    .accepts = Accepts::numbers,
    .formula = [](X a, X b) { return is_float(a.type()) ? trunc(a / b) : a / b; },
};

constinit const Elementwise div_floor_op{
    .name = "div",
    .part = "floor",
    .accepts = Accepts::numbers,
    .formula = [](X a, X b) { return floored_quotient(a, b); },
};

constinit const Elementwise floor_divide_op{
    .name = "floor_divide",
    .accepts = Accepts::numbers,
    .formula = [](X a, X b) { return floored_quotient(a, b); },
};

constinit const Elementwise remainder_op{
    .name = "remainder",
    .accepts = Accepts::numbers,
    .rounds_operands = true,
    .formula =
        [](X a, X b) {
          const Expr rest = a % b;
          return where(falls_short(rest, b), rest + b, rest);
        },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          return Exprs{grad, -grad * floored_quotient(a, b)};
        },
};

constinit const Elementwise fmod_op{
    .name = "fmod",
    .accepts = Accepts::numbers,
    .rounds_operands = true,
    .formula = [](X a, X b) { return a % b; },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          return Exprs{grad, -grad * trunc(a / b)};
        },
};

constinit const Elementwise atan2_op{
    .name = "atan2",
    .promotion = Promotion::to_float,
    .formula = [](X a, X b) { return atan2(a, b); },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          // The sum of the squares would overflow or vanish long before the gradient does.
          const Expr unit = maximum(abs(a), abs(b));
          const Expr scale = grad / ((a / unit) * (a / unit) + (b / unit) * (b / unit));
          return Exprs{where(unit == 0, 0, scale * (b / unit) / unit),
                       where(unit == 0, 0, -scale * (a / unit) / unit)};
        },
};

constinit const Elementwise maximum_op{
    .name = "maximum",
    .formula = [](X a, X b) { return maximum(a, b); },
    .derivative = [](X grad, X a, X b, X /*y*/) { return extremum_derivative(grad, a < b, b < a, a == b); },
};

constinit const Elementwise minimum_op{
    .name = "minimum",
    .formula = [](X a, X b) { return minimum(a, b); },
    .derivative = [](X grad, X a, X b, X /*y*/) { return extremum_derivative(grad, b < a, a < b, a == b); },
};

/// `a` is chosen at a tie, and wherever `b` is NaN.
Exprs choice_derivative(X grad, X a_is_chosen) {
  return {where(a_is_chosen, grad, 0), where(a_is_chosen, 0, grad)};
}

constinit const Elementwise fmax_op{
    .name = "fmax",
    .formula = [](X a, X b) { return where((a >= b) | is_nan(b), a, b); },
    .derivative = [](X grad, X a, X b, X /*y*/) { return choice_derivative(grad, (a >= b) | is_nan(b)); },
};

constinit const Elementwise fmin_op{
    .name = "fmin",
    .formula = [](X a, X b) { return where((a <= b) | is_nan(b), a, b); },
    .derivative = [](X grad, X a, X b, X /*y*/) { return choice_derivative(grad, (a <= b) | is_nan(b)); },
};

const Listing binary_listings{&add_alpha_op, &sub_alpha_op, &div_trunc_op, &div_floor_op};

/// A given alpha takes its kernel whatever its value, so that a changing one compiles nothing more.
Tensor combine(const Elementwise& plain, const Elementwise& scaled, OpName name, const Operand& input,
               const Operand& other, const AlphaOptions& options) {
  if (!options.alpha) return apply_as(plain, name, {input, other});
  return apply_as(scaled, name, {input, other, *options.alpha});
}

Tensor subtract(OpName name, const Operand& input, const Operand& other, const AlphaOptions& options) {
  return combine(sub_op, sub_alpha_op, name, input, other, options);
}

Tensor divide(OpName name, const Operand& input, const Operand& other, const DivOptions& options) {
  if (!options.rounding_mode) return apply_as(div_op, name, {input, other});
  if (options.rounding_mode == "trunc") return apply_as(div_trunc_op, name, {input, other});
  if (options.rounding_mode == "floor") return apply_as(div_floor_op, name, {input, other});
  fail(name, "rounding_mode must be 'trunc', 'floor' or None, got '{}'", *options.rounding_mode);
}

}  // namespace

constinit const launch::Definition& add_definition = add_op.forward;

}  // namespace ops

KILN_BINARY(mul)
KILN_BINARY(floor_divide)
KILN_BINARY(remainder)
KILN_BINARY(fmod)
KILN_BINARY(atan2)
KILN_BINARY_FUNCTIONS(maximum)
KILN_BINARY_FUNCTIONS(minimum)
KILN_BINARY_FUNCTIONS(fmax)
KILN_BINARY_FUNCTIONS(fmin)
KILN_LIST(fmax, nullptr)
KILN_LIST(fmin, nullptr)
KILN_LIST(maximum, nullptr)
KILN_LIST(minimum, nullptr)
KILN_LIST(add, KILN_IN_PLACE(add))
KILN_LIST(sub, KILN_IN_PLACE(sub))
KILN_LIST(div, KILN_IN_PLACE(div))

Tensor add(const Operand& input, const Operand& other, const AlphaOptions& options) {
  return ops::combine(ops::add_op, ops::add_alpha_op, "add", input, other, options);
}
Tensor Tensor::add(const Operand& other, const AlphaOptions& options) const {
  return kiln::add(*this, other, options);
}
Tensor Tensor::add_(const Operand& other, const AlphaOptions& options) const {
  return ops::combine(ops::add_op, ops::add_alpha_op, "add_", *this, other, options);
}

Tensor sub(const Operand& input, const Operand& other, const AlphaOptions& options) {
  return ops::subtract("sub", input, other, options);
}
Tensor Tensor::sub(const Operand& other, const AlphaOptions& options) const {
  return kiln::sub(*this, other, options);
}
Tensor Tensor::sub_(const Operand& other, const AlphaOptions& options) const {
  return ops::subtract("sub_", *this, other, options);
}

Tensor rsub(const Operand& input, const Operand& other, const AlphaOptions& options) {
  const Operand& minuend = other;
  const Operand& subtrahend = input;
  return ops::subtract("rsub", minuend, subtrahend, options);
}

Tensor div(const Operand& input, const Operand& other, const DivOptions& options) {
  return ops::divide("div", input, other, options);
}
Tensor Tensor::div(const Operand& other, const DivOptions& options) const {
  return kiln::div(*this, other, options);
}
Tensor Tensor::div_(const Operand& other, const DivOptions& options) const {
  return ops::divide("div_", *this, other, options);
}

}  // namespace kiln
