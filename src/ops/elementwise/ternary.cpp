// Elementwise operations on three operands.

#include "core/element.h"
#include "core/tensor_impl.h"
#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace ops {
namespace {

constinit const Elementwise where_op{
    .name = "where",
    .condition = 0,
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
    .formula = [](X x, X mask, X value) { return where(mask, value, x); },
    .derivative =
        [](X grad, X /*x*/, X mask, X /*value*/, X /*y*/) {
          return Exprs{where(mask, 0, grad), {}, where(mask, grad, 0)};
        },
};

constinit const Elementwise clamp_op{
    .name = "clamp",
    .accepts = Accepts::numbers,
    .rounds_operands = true,
    .formula = [](X x, X low, X high) { return minimum(maximum(x, low), high); },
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
    .formula = [](X x, X low) { return maximum(x, low); },
    .derivative =
        [](X grad, X x, X low, X /*y*/) {
          return Exprs{where(x >= low, grad, 0), where(x < low, grad, 0)};
        },
};

constinit const Elementwise clamp_max_op{
    .name = "clamp",
    .part = "max",
    .rounds_operands = true,
    .formula = [](X x, X high) { return minimum(x, high); },
    .derivative =
        [](X grad, X x, X high, X /*y*/) {
          return Exprs{where(x <= high, grad, 0), where(x > high, grad, 0)};
        },
};

// From the nearer end, so that weights of 0 and 1 give the ends exactly.
constinit const Elementwise lerp_op{
    .name = "lerp",
    .accepts = Accepts::floats,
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
    .formula = [](X x, X a, X b, X value) { return x + value * a * b; },
    .derivative =
        [](X grad, X /*x*/, X a, X b, X value, X /*y*/) {
          return Exprs{grad, grad * (b * value), grad * (a * value)};
        },
};

constinit const Elementwise addcdiv_op{
    .name = "addcdiv",
    .accepts = Accepts::floats,
    .coefficients = 1,
    .formula = [](X x, X a, X b, X value) { return x + value * a / b; },
    .derivative =
        [](X grad, X /*x*/, X a, X b, X value, X /*y*/) {
          return Exprs{grad, grad * (value / b), -grad * (value * a / (b * b))};
        },
};

const Listing ternary_listings{&where_op,     &masked_fill_op, &clamp_op,   &clamp_min_op,
                               &clamp_max_op, &lerp_op,        &addcmul_op, &addcdiv_op};

/// These operations store a number as it is, so it must fit the dtype that the operands promote to.
DType check_numbers_fit(OpName name, std::initializer_list<Operand> operands) {
  Promoter promoter;
  for (const Operand& operand : operands) {
    if (!operand.is_absent()) promoter.add(type_of(name, operand));
  }
  for (const Operand& operand : operands) {
    if (operand.is_number()) check_fits(name, operand.number(), promoter.result());
  }
  return promoter.result();
}

Tensor limit(OpName name, const Tensor& input, const Operand& low, const Operand& high) {
  if (low.is_absent() && high.is_absent()) fail(name, "at least one of min and max must be given");
  check_numbers_fit(name, {input, low, high});
  if (high.is_absent()) return apply_as(clamp_min_op, name, {input, low});
  if (low.is_absent()) return apply_as(clamp_max_op, name, {input, high});
  return apply_as(clamp_op, name, {input, low, high});
}

Tensor interpolate(OpName name, const Tensor& input, const Tensor& end, const Operand& weight) {
  const DType dtype = type_of(name, input).dtype;
  if (type_of(name, end).dtype != dtype)
    fail(name, "end must have the input's dtype {}, got {}", dtype, end.dtype());
  const OperandType given = type_of(name, weight);
  if (given.standing == Standing::dimensioned && given.dtype != dtype) {
    fail(name, "weight must have the input's dtype {}, got {}", dtype, given.dtype);
  }
  if (!is_floating_point(dtype)) fail(name, "expected a floating-point dtype, got {}", dtype);
  return apply_as(lerp_op, name, {input, end, weight});
}

Tensor add_product(OpName name, const Tensor& input, const Tensor& a, const Tensor& b, Scalar value) {
  const DType dtype = check_numbers_fit(name, {input, a, b});
  check_fits(name, value, compute_dtype(dtype));
  // PyTorch truncates a float coefficient of integer tensors.
  if (!is_floating_point(dtype)) value = value.to<std::int64_t>();
  return apply_as(addcmul_op, name, {input, a, b, value});
}

Tensor add_quotient(OpName name, const Tensor& input, const Tensor& a, const Tensor& b, Scalar value) {
  if (!is_floating_point(type_of(name, a).dtype) && !is_floating_point(type_of(name, b).dtype)) {
    fail(name, "cannot divide {} by {}: convert one to a floating-point dtype", a.dtype(), b.dtype());
  }
  return apply_as(addcdiv_op, name, {input, a, b, value});
}

Tensor fill_masked(OpName name, const Tensor& input, const Tensor& mask, const Operand& value) {
  if (type_of(name, value).standing == Standing::dimensioned) {
    fail(name, "the value must be a number or a 0-dim tensor, got shape {}", value.tensor().shape());
  }
  if (value.is_number()) check_fits(name, value.number(), type_of(name, input).dtype);
  return apply_as(masked_fill_op, name, {input, mask, value});
}

}  // namespace
}  // namespace ops

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  // As in PyTorch, a float that is too large becomes infinite: -1e9 is a common mask for half types.
  if (!is_floating_point(result_type(input, other))) ops::check_numbers_fit("where", {input, other});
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

Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight) {
  return ops::interpolate("lerp", input, end, weight);
}
Tensor Tensor::lerp(const Tensor& end, const Operand& weight) const { return kiln::lerp(*this, end, weight); }
Tensor Tensor::lerp_(const Tensor& end, const Operand& weight) const {
  return ops::interpolate("lerp_", *this, end, weight);
}

Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const ValueOptions& options) {
  return ops::add_product("addcmul", input, tensor1, tensor2, options.value);
}
Tensor Tensor::addcmul(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options) const {
  return kiln::addcmul(*this, tensor1, tensor2, options);
}
Tensor Tensor::addcmul_(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options) const {
  return ops::add_product("addcmul_", *this, tensor1, tensor2, options.value);
}

Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const ValueOptions& options) {
  return ops::add_quotient("addcdiv", input, tensor1, tensor2, options.value);
}
Tensor Tensor::addcdiv(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options) const {
  return kiln::addcdiv(*this, tensor1, tensor2, options);
}
Tensor Tensor::addcdiv_(const Tensor& tensor1, const Tensor& tensor2, const ValueOptions& options) const {
  return ops::add_quotient("addcdiv_", *this, tensor1, tensor2, options.value);
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value) {
  return ops::fill_masked("masked_fill", input, mask, value);
}
Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return kiln::masked_fill(*this, mask, value);
}
Tensor Tensor::masked_fill_(const Tensor& mask, const Operand& value) const {
  return ops::fill_masked("masked_fill_", *this, mask, value);
}

}  // namespace kiln
