// Elementwise operations on three operands.

#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace ops {
namespace {

// As in PyTorch, a float that is too large becomes infinite: -1e9 is a common mask for half types.
void check_choices(const Given& given) {
  if (!is_floating_point(given.promoted)) require_numbers_fit(given);
}

void check_fill_value(const Given& given) {
  if (given.types[2].standing == Standing::dimensioned) {
    const std::optional<Dims> shape = given.shape(2);
    fail(given.name, "the value must be a number or a 0-dim tensor, got {}",
         shape ? "shape " + to_string(*shape) : "a tensor with dimensions");
  }
  given.require_fit(2, given.promoted);
}

void check_lerp(const Given& given) {
  given.require_input_dtype(1, "end");
  if (given.types[2].standing == Standing::dimensioned) given.require_input_dtype(2, "weight");
  if (given.types[0].standing != Standing::number && !is_floating_point(given.types[0].dtype))
    fail(given.name, "expected a floating-point dtype, got {}", given.types[0].dtype);
}

void check_coefficient(const Given& given) { given.require_fit(3, compute_dtype(given.promoted)); }

void check_quotient(const Given& given) {
  if (!is_floating_point(given.types[1].dtype) && !is_floating_point(given.types[2].dtype)) {
    fail(given.name, "cannot divide {} by {}: convert one to a floating-point dtype", given.types[1].dtype,
         given.types[2].dtype);
  }
  check_coefficient(given);
}

constinit const Elementwise where_op{
    .name = "where",
    .condition = 0,
    .check = check_choices,
    .formula = [](X condition, X a, X b) { return where(condition, a, b); },
    .derivative =
        [](X grad, X condition, X /*a*/, X /*b*/, X /*y*/) {
          return Exprs{{}, where(condition, grad, 0), where(condition, 0, grad)};
        },
};

constinit const Elementwise masked_fill_op{
    .name = "masked_fill",
    .promotion = Promotion::first,
    .condition = 1,
    .check = check_fill_value,
    .formula = [](X x, X mask, X value) { return where(mask, value, x); },
    .derivative =
        [](X grad, X /*x*/, X mask, X /*value*/, X /*y*/) {
          return Exprs{where(mask, 0, grad), {}, where(mask, grad, 0)};
        },
};

// `maximum` and `minimum` with the bound's NaN tested apart. g++ does not vectorise them where a rounded
// bound is the same for a whole loop.
jit::Expr at_least(X x, X low) {
  return is_float(x.type()) ? where(is_nan(low), low, where(x < low, low, x)) : maximum(x, low);
}

jit::Expr at_most(X x, X high) {
  return is_float(x.type()) ? where(is_nan(high), high, where(high < x, high, x)) : minimum(x, high);
}

constinit const Elementwise clamp_op{
    .name = "clamp",
    .accepts = Accepts::numbers,
    .rounds_operands = true,
    .check = require_numbers_fit,
    .formula = [](X x, X low, X high) { return at_most(at_least(x, low), high); },
    .derivative =
        [](X grad, X x, X low, X high, X /*y*/) {
          return Exprs{where((x >= low) & (x <= high), grad, 0), where((x < low) & (low < high), grad, 0),
                       where((x > high) | (high < low), grad, 0)};
        },
};

constinit const Elementwise clamp_min_op{
    .name = "clamp",
    .part = "min",
    .rounds_operands = true,
    .check = require_numbers_fit,
    .formula = [](X x, X low) { return at_least(x, low); },
    .derivative =
        [](X grad, X x, X low, X /*y*/) {
          return Exprs{where(x >= low, grad, 0), where(x < low, grad, 0)};
        },
};

constinit const Elementwise clamp_max_op{
    .name = "clamp",
    .part = "max",
    .rounds_operands = true,
    .check = require_numbers_fit,
    .formula = [](X x, X high) { return at_most(x, high); },
    .derivative =
        [](X grad, X x, X high, X /*y*/) {
          return Exprs{where(x <= high, grad, 0), where(x > high, grad, 0)};
        },
};

// From the nearer end, so that weights of 0 and 1 give the ends exactly.
constinit const Elementwise lerp_op{
    .name = "lerp",
    .accepts = Accepts::floats,
    .check = check_lerp,
    .formula =
        [](X a, X b, X weight) {
          return where(abs(weight) < 0.5, a + weight * (b - a), b - (b - a) * (1 - weight));
        },
    .derivative =
        [](X grad, X a, X b, X weight, X /*y*/) {
          return Exprs{grad * (1 - weight), grad * weight, grad * (b - a)};
        },
};

constinit const Elementwise addcmul_op{
    .name = "addcmul",
    .accepts = Accepts::numbers,
    .coefficients = 1,
    .truncates_coefficients = true,
    .check = check_coefficient,
    .formula = [](X x, X a, X b, X value) { return x + value * a * b; },
    .derivative =
        [](X grad, X /*x*/, X a, X b, X value, X /*y*/) {
          return Exprs{grad, grad * (b * value), grad * (a * value)};
        },
};

constinit const Elementwise addcdiv_op{
    .name = "addcdiv",
    .promotion = Promotion::to_float,
    .coefficients = 1,
    .check = check_quotient,
    .formula = [](X x, X a, X b, X value) { return x + value * (a / b); },
    .derivative =
        [](X grad, X /*x*/, X a, X b, X value, X /*y*/) {
          return Exprs{grad, grad * (value / b), -grad * value * (a / b / b)};
        },
};

const Listing ternary_listings{&where_op,     &masked_fill_op, &clamp_op,   &clamp_min_op,
                               &clamp_max_op, &lerp_op,        &addcmul_op, &addcdiv_op};

Tensor limit(OpName name, const Tensor& input, const Operand& low, const Operand& high) {
  if (low.is_absent() && high.is_absent()) fail(name, "at least one of min and max must be given");
  if (high.is_absent()) return apply_as(clamp_min_op, name, {input, low});
  if (low.is_absent()) return apply_as(clamp_max_op, name, {input, high});
  return apply_as(clamp_op, name, {input, low, high});
}

}  // namespace
}  // namespace ops

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  return ops::apply(ops::where_op, {condition, input, other});
}
Tensor Tensor::where(const Tensor& condition, const Operand& other) const {
  return kiln::where(condition, *this, other);
}

Tensor clamp(const Tensor& input, const Operand& min, const Operand& max) {
  return ops::limit("clamp", input, min, max);
}
Tensor Tensor::clamp(const Operand& min, const Operand& max) const { return kiln::clamp(*this, min, max); }
Tensor Tensor::clamp_(const Operand& min, const Operand& max) const {
  return ops::limit("clamp_", *this, min, max);
}

Tensor clamp_min(const Tensor& input, const Operand& min) {
  return ops::apply(ops::clamp_min_op, "clamp_min", {input, min});
}
Tensor Tensor::clamp_min(const Operand& min) const { return kiln::clamp_min(*this, min); }
Tensor Tensor::clamp_min_(const Operand& min) const {
  return ops::apply_in_place(ops::clamp_min_op, "clamp_min_", {*this, min});
}

Tensor clamp_max(const Tensor& input, const Operand& max) {
  return ops::apply(ops::clamp_max_op, "clamp_max", {input, max});
}
Tensor Tensor::clamp_max(const Operand& max) const { return kiln::clamp_max(*this, max); }
Tensor Tensor::clamp_max_(const Operand& max) const {
  return ops::apply_in_place(ops::clamp_max_op, "clamp_max_", {*this, max});
}

Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight) {
  return ops::apply_as(ops::lerp_op, "lerp", {input, end, weight});
}
Tensor Tensor::lerp(const Tensor& end, const Operand& weight) const { return kiln::lerp(*this, end, weight); }
Tensor Tensor::lerp_(const Tensor& end, const Operand& weight) const {
  return ops::apply_as(ops::lerp_op, "lerp_", {*this, end, weight});
}

Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const ValueOptions& options) {
  return ops::apply_as(ops::addcmul_op, "addcmul", {input, tensor1, tensor2, options.value});
}
Tensor Tensor::addcmul(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options) const {
  return kiln::addcmul(*this, tensor1, tensor2, options);
}
Tensor Tensor::addcmul_(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options) const {
  return ops::apply_as(ops::addcmul_op, "addcmul_", {*this, tensor1, tensor2, options.value});
}

Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const ValueOptions& options) {
  return ops::apply_as(ops::addcdiv_op, "addcdiv", {input, tensor1, tensor2, options.value});
}
Tensor Tensor::addcdiv(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options) const {
  return kiln::addcdiv(*this, tensor1, tensor2, options);
}
Tensor Tensor::addcdiv_(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options) const {
  return ops::apply_as(ops::addcdiv_op, "addcdiv_", {*this, tensor1, tensor2, options.value});
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value) {
  return ops::apply_as(ops::masked_fill_op, "masked_fill", {input, mask, value});
}
Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return kiln::masked_fill(*this, mask, value);
}
Tensor Tensor::masked_fill_(const Tensor& mask, const Operand& value) const {
  return ops::apply_as(ops::masked_fill_op, "masked_fill_", {*this, mask, value});
}

}  // namespace kiln
