// The unary operations that also serve integers.

#include "ops/elementwise/unary.h"

#include <cmath>

#include "core/element.h"
#include "jit/special.h"
#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace ops {
namespace {

constinit const Elementwise abs_op{
    .name = "abs",
    .accepts = Accepts::numbers,
    .formula = [](X x) { return abs(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * sign(x); },
};

constinit const Elementwise neg_op{
    .name = "neg",
    .accepts = Accepts::numbers,
    .formula = [](X x) { return -x; },
    .derivative = [](X grad, X /*x*/, X /*y*/) { return -grad; },
};

constinit const Elementwise sign_op{
    .name = "sign",
    .formula = [](X x) { return sign(x); },
};

constinit const Elementwise ceil_op{
    .name = "ceil",
    .accepts = Accepts::numbers,
    .formula = [](X x) { return is_float(x.type()) ? ceil(x) : x; },
};

constinit const Elementwise floor_op{
    .name = "floor",
    .accepts = Accepts::numbers,
    .formula = [](X x) { return is_float(x.type()) ? floor(x) : x; },
};

constinit const Elementwise trunc_op{
    .name = "trunc",
    .accepts = Accepts::numbers,
    .formula = [](X x) { return is_float(x.type()) ? trunc(x) : x; },
};

constinit const Elementwise frac_op{
    .name = "frac",
    .accepts = Accepts::floats,
    .formula = [](X x) { return x - trunc(x); },
    .derivative = [](X grad, X /*x*/, X /*y*/) { return grad; },
};

constinit const Elementwise round_op{
    .name = "round",
    .accepts = Accepts::numbers,
    .formula = [](X x) { return is_float(x.type()) ? rint(x) : x; },
};

// One of the two scales is 1. A division keeps 0.1, which no float holds, out of the arithmetic.
constinit const Elementwise round_decimals_op{
    .name = "round",
    .part = "decimals",
    .accepts = Accepts::floats,
    .coefficients = 2,
    .formula =
        [](X x, X up, X down) {
          // A number that overflows when it is scaled has no digit to lose.
          return where(is_finite(x * up), rint(x * up / down) / up * down, x);
        },
};

constinit const Elementwise square_op{
    .name = "square",
    .promotion = Promotion::bool_to_int,
    .formula = [](X x) { return x * x; },
    .derivative = [](X grad, X x, X /*y*/) { return grad * (2 * x); },
};

constinit const Elementwise relu_op{
    .name = "relu",
    .accepts = Accepts::numbers,
    .formula = [](X x) { return where(x < 0, 0, x); },
    .derivative = [](X grad, X /*x*/, X y) { return where(y <= 0, 0, grad); },
};

constinit const Elementwise isnan_op{
    .name = "isnan",
    .promotion = Promotion::compare,
    .formula = [](X x) { return is_nan(x); },
};

constinit const Elementwise isinf_op{
    .name = "isinf",
    .promotion = Promotion::compare,
    .formula = [](X x) { return is_inf(x); },
};

constinit const Elementwise isfinite_op{
    .name = "isfinite",
    .promotion = Promotion::compare,
    .formula = [](X x) { return is_finite(x); },
};

constinit const Elementwise isposinf_op{
    .name = "isposinf",
    .promotion = Promotion::compare,
    .formula = [](X x) { return is_inf(x) & (x > 0); },
};

constinit const Elementwise isneginf_op{
    .name = "isneginf",
    .promotion = Promotion::compare,
    .formula = [](X x) { return is_inf(x) & (x < 0); },
};

constinit const Elementwise signbit_op{
    .name = "signbit",
    .promotion = Promotion::compare,
    // Rounding would lose the sign of a NaN.
    .rounds_operands = false,
    .formula = [](X x) { return (is_float(x.type()) ? copysign(1, x) : x) < 0; },
};

constinit const Elementwise logical_not_op{
    .name = "logical_not",
    .promotion = Promotion::logical,
    .formula = [](X x) { return ~x; },
};

constinit const Elementwise bitwise_not_op{
    .name = "bitwise_not",
    .accepts = Accepts::integers_and_bool,
    .formula = [](X x) { return ~x; },
};

constinit const Elementwise nan_to_num_op{
    .name = "nan_to_num",
    .coefficients = 3,
    .truncates_coefficients = true,
    .formula =
        [](X x, X nan, X posinf, X neginf) {
          return where(is_nan(x), nan, where(is_inf(x), where(x > 0, posinf, neginf), x));
        },
    .derivative = [](X grad, X x, X /*nan*/, X /*posinf*/, X /*neginf*/,
                     X /*y*/) { return where(is_finite(x), grad, 0); },
};

const Listing unary_listings{&round_decimals_op, &nan_to_num_op};

Tensor round_with(OpName name, const Tensor& input, const RoundOptions& options) {
  if (options.decimals == 0) return apply_as(round_op, name, {input});
  const auto [up, down] = rounding_scales(options.decimals);
  return apply_as(round_decimals_op, name, {input, up, down});
}

Tensor replace_non_finite(OpName name, const Tensor& input, std::optional<double> nan,
                          std::optional<double> posinf, std::optional<double> neginf) {
  const DType dtype = type_of(name, input).dtype;
  if (!is_floating_point(dtype)) return apply_as(nan_to_num_op, name, {input, 0, 0, 0});
  const double largest = largest_finite(dtype);
  return apply_as(nan_to_num_op, name,
                  {input, nan.value_or(0), posinf.value_or(largest), neginf.value_or(-largest)});
}

}  // namespace

std::pair<double, double> rounding_scales(std::int64_t decimals) {
  const double scale = std::pow(10.0, std::fabs(static_cast<double>(decimals)));
  return decimals > 0 ? std::pair(scale, 1.0) : std::pair(1.0, scale);
}

}  // namespace ops

KILN_UNARY(abs)
KILN_UNARY(neg)
KILN_UNARY(sign)
KILN_UNARY(ceil)
KILN_UNARY(floor)
KILN_UNARY(trunc)
KILN_UNARY(frac)
KILN_UNARY(square)
KILN_UNARY(relu)
KILN_UNARY(logical_not)
KILN_UNARY(bitwise_not)
KILN_UNARY_FUNCTIONS(isnan)
KILN_LIST(isnan, nullptr)
KILN_UNARY_FUNCTIONS(isinf)
KILN_LIST(isinf, nullptr)
KILN_UNARY_FUNCTIONS(isfinite)
KILN_LIST(isfinite, nullptr)
KILN_UNARY_FUNCTIONS(isposinf)
KILN_LIST(isposinf, nullptr)
KILN_UNARY_FUNCTIONS(isneginf)
KILN_LIST(isneginf, nullptr)
KILN_UNARY_FUNCTIONS(signbit)
KILN_LIST(signbit, nullptr)
KILN_LIST(round, KILN_IN_PLACE(round))

Tensor round(const Tensor& input, const RoundOptions& options) {
  return ops::round_with("round", input, options);
}
Tensor Tensor::round(const RoundOptions& options) const { return kiln::round(*this, options); }
Tensor Tensor::round_(const RoundOptions& options) const { return ops::round_with("round_", *this, options); }

Tensor nan_to_num(const Tensor& input, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  return ops::replace_non_finite("nan_to_num", input, nan, posinf, neginf);
}
Tensor Tensor::nan_to_num(std::optional<double> nan, std::optional<double> posinf,
                          std::optional<double> neginf) const {
  return kiln::nan_to_num(*this, nan, posinf, neginf);
}
Tensor Tensor::nan_to_num_(std::optional<double> nan, std::optional<double> posinf,
                           std::optional<double> neginf) const {
  return ops::replace_non_finite("nan_to_num_", *this, nan, posinf, neginf);
}

}  // namespace kiln
