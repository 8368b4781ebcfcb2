// pow, with quicker kernels for the commonest exponents.

#include "ops/elementwise/pow.h"

#include "kiln/elementwise.h"

namespace kiln {
namespace ops {
namespace {

void check_power(const Given& given) {
  if (is_floating_point(given.promoted)) return;
  const std::optional<Scalar> exponent = given.number(1);
  if (!exponent && given.promoted == bool_)
    fail(given.name, "bool is not supported; convert to an integer dtype");
  if (exponent && exponent->to<double>() < 0)
    fail(given.name, "an integer cannot be raised to the negative power {}", *exponent);
  given.require_fit(1, given.promoted);
}

constinit const Elementwise pow_op{
    .name = "pow",
    .parameters = "input exponent",
    .check = check_power,
    .formula = [](X x, X e) { return x.type() == jit::Type::b8 ? x | ~e : pow(x, e); },
    .derivative =
        [](X grad, X x, X e, X y) {
          return Exprs{where(e == 0, 0, grad * (e * pow(x, e - 1))),
                       where((x == 0) & (e >= 0), 0, grad * (y * log(x)))};
        },
};

// A shortcut has pow's signature, so each derivative uses the exponent as pow's does. The roots are for
// floats; integers reach them only when a bundle is built.

constinit const Elementwise squaring_op{
    .name = "pow",
    .shortcut = "2",
    .check = check_power,
    .formula = [](X x, X /*e*/) { return x * x; },
    .derivative =
        [](X grad, X x, X e, X /*y*/) {
          return Exprs{grad * (e * x), 0};
        },
};

constinit const Elementwise cube_op{
    .name = "pow",
    .shortcut = "3",
    .check = check_power,
    .formula = [](X x, X /*e*/) { return x * x * x; },
    .derivative =
        [](X grad, X x, X e, X /*y*/) {
          return Exprs{grad * (e * (x * x)), 0};
        },
};

constinit const Elementwise root_op{
    .name = "pow",
    .shortcut = "0.5",
    .check = check_power,
    .formula = [](X x, X /*e*/) { return is_float(x.type()) ? sqrt(x) : x; },
    .derivative =
        [](X grad, X x, X e, X /*y*/) {
          return Exprs{grad * (e * rsqrt(x)), 0};
        },
};

constinit const Elementwise inverse_root_op{
    .name = "pow",
    .shortcut = "-0.5",
    .check = check_power,
    .formula = [](X x, X /*e*/) { return is_float(x.type()) ? rsqrt(x) : x; },
    .derivative =
        [](X grad, X x, X e, X /*y*/) {
          return Exprs{grad * (e * (rsqrt(x) / x)), 0};
        },
};

Tensor power(OpName name, const Operand& input, const Operand& exponent) {
  return apply_as(exponent.is_number() ? pow_for(exponent.number()) : pow_op, name, {input, exponent});
}

const Listing shortcuts{&squaring_op, &cube_op, &root_op, &inverse_root_op};
const Listing pow_listings(
    pow_op, [](List<Operand> operands) { return power("pow", operands[0], operands[1]); },
    [](List<Operand> operands) { return power("pow_", operands[0], operands[1]); });

}  // namespace

const Elementwise& pow_for(Scalar exponent) {
  const auto value = exponent.to<double>();
  if (value == 2) return squaring_op;
  if (value == 3) return cube_op;
  if (value == 0.5) return root_op;
  return value == -0.5 ? inverse_root_op : pow_op;
}

}  // namespace ops

Tensor pow(const Operand& input, const Operand& other) { return ops::power("pow", input, other); }
Tensor Tensor::pow(const Operand& other) const { return kiln::pow(*this, other); }
Tensor Tensor::pow_(const Operand& other) const { return ops::power("pow_", *this, other); }

}  // namespace kiln
