// Comparisons, and the logical and bitwise operations.

#include "jit/special.h"
#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace ops {
namespace {

constinit const Elementwise eq_op{
    .name = "eq",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a == b; },
};

constinit const Elementwise ne_op{
    .name = "ne",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a != b; },
};

constinit const Elementwise lt_op{
    .name = "lt",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a < b; },
};

constinit const Elementwise le_op{
    .name = "le",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a <= b; },
};

constinit const Elementwise gt_op{
    .name = "gt",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a > b; },
};

constinit const Elementwise ge_op{
    .name = "ge",
    .promotion = Promotion::compare,
    .formula = [](X a, X b) { return a >= b; },
};

constinit const Elementwise logical_and_op{
    .name = "logical_and",
    .promotion = Promotion::logical,
    .formula = [](X a, X b) { return a & b; },
};

constinit const Elementwise logical_or_op{
    .name = "logical_or",
    .promotion = Promotion::logical,
    .formula = [](X a, X b) { return a | b; },
};

constinit const Elementwise logical_xor_op{
    .name = "logical_xor",
    .promotion = Promotion::logical,
    .formula = [](X a, X b) { return a ^ b; },
};

constinit const Elementwise bitwise_and_op{
    .name = "bitwise_and",
    .accepts = Accepts::integers_and_bool,
    .formula = [](X a, X b) { return a & b; },
};

constinit const Elementwise bitwise_or_op{
    .name = "bitwise_or",
    .accepts = Accepts::integers_and_bool,
    .formula = [](X a, X b) { return a | b; },
};

constinit const Elementwise bitwise_xor_op{
    .name = "bitwise_xor",
    .accepts = Accepts::integers_and_bool,
    .formula = [](X a, X b) { return a ^ b; },
};

constinit const Elementwise bitwise_left_shift_op{
    .name = "bitwise_left_shift",
    .accepts = Accepts::integers,
    .formula = [](X a, X b) { return shift_left(a, b); },
};

constinit const Elementwise bitwise_right_shift_op{
    .name = "bitwise_right_shift",
    .accepts = Accepts::integers,
    .formula = [](X a, X b) { return shift_right(a, b); },
};

void check_closeness(const Given& given) {
  given.require_input_dtype(1, "other");
  const double rtol = given.number(2).value_or(0).to<double>();
  const double atol = given.number(3).value_or(0).to<double>();
  if (!(rtol >= 0 && atol >= 0))
    fail(given.name, "rtol and atol cannot be negative, got {} and {}", rtol, atol);
}

constinit const Elementwise isclose_op{
    .name = "isclose",
    .promotion = Promotion::compare_real,
    .coefficients = 3,
    .check = check_closeness,
    .formula =
        [](X a, X b, X rtol, X atol, X equal_nan) {
          const Expr gap = abs(a - b);
          return (a == b) | (is_finite(gap) & (gap <= atol + abs(rtol * b))) |
                 ((equal_nan != 0) & is_nan(a) & is_nan(b));
        },
};

const Listing binary_logic_listings{&isclose_op};

}  // namespace
}  // namespace ops

KILN_BINARY(eq)
KILN_BINARY(ne)
KILN_BINARY(lt)
KILN_BINARY(le)
KILN_BINARY(gt)
KILN_BINARY(ge)
KILN_BINARY(logical_and)
KILN_BINARY(logical_or)
KILN_BINARY(logical_xor)
KILN_BINARY(bitwise_and)
KILN_BINARY(bitwise_or)
KILN_BINARY(bitwise_xor)
KILN_BINARY(bitwise_left_shift)
KILN_BINARY(bitwise_right_shift)

Tensor isclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return ops::apply(ops::isclose_op, {input, other, rtol, atol, equal_nan});
}

}  // namespace kiln
