// The special functions, of one operand and of two.

#include "jit/special.h"

#include <limits>
#include <numbers>

#include "kiln/elementwise.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/unary.h"

namespace kiln {
namespace ops {
namespace {

constinit const Elementwise erfc_op{
    .name = "erfc",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return erfc(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * (-2 * std::numbers::inv_sqrtpi * exp(-(x * x))); },
};

// The derivative computes the result again, because `exp` would magnify the rounding of a stored half.
constinit const Elementwise erfinv_op{
    .name = "erfinv",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return erfinv(x); },
    .derivative =
        [](X grad, X x, X /*y*/) {
          const Expr y = erfinv(x);
          return grad * (0.5 / std::numbers::inv_sqrtpi * exp(y * y));
        },
};

constinit const Elementwise lgamma_op{
    .name = "lgamma",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return lgamma(x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * digamma(x); },
};

/// The sine and cosine of `pi * x`. Whole half turns are taken away first, since the product would round
/// them.
std::pair<Expr, Expr> sin_cos_pi(X x) {
  const Expr turns = rint(x);
  const Expr angle = std::numbers::pi * (x - turns);
  const Expr is_odd = floor(turns / 2) != turns / 2;
  return {where(is_odd, -sin(angle), sin(angle)), where(is_odd, -cos(angle), cos(angle))};
}

constinit const Elementwise sinc_op{
    .name = "sinc",
    .promotion = Promotion::to_float,
    .formula = [](X x) { return where(x == 0, 1, sin_cos_pi(x).first / (std::numbers::pi * x)); },
    .derivative =
        [](X grad, X x, X /*y*/) {
          const auto [sine, cosine] = sin_cos_pi(x);
          const Expr z = std::numbers::pi * x;
          // Near 0 the two terms cancel.
          const Expr series = z * polynomial(z * z, {-1.0 / 3, 1.0 / 30, -1.0 / 840, 1.0 / 45360,
                                                     -1.0 / 3991680, 1.0 / 518918400, -1.0 / 93405312000});
          return grad * where(abs(z) < 0.5, std::numbers::pi * series, (cosine - sine / z) / x);
        },
};

constinit const Elementwise logit_op{
    .name = "logit",
    .promotion = Promotion::to_float,
    .coefficients = 1,
    .formula =
        [](X x, X eps) {
          const Expr p = where(eps < 0, x, where(x < eps, eps, where(x > 1 - eps, 1 - eps, x)));
          // Near a half, rounding the quotient would take most of the logarithm's digits.
          return where(abs(p - 0.5) < 0.25, 2 * atanh(2 * p - 1), log(p / (1 - p)));
        },
    .derivative =
        [](X grad, X x, X eps, X /*y*/) {
          const Expr edge = maximum(eps, 0);
          const Expr outside =
              where(eps < 0, constant(std::numeric_limits<double>::quiet_NaN(), x.type()), 0);
          return where((x < edge) | (x > 1 - edge), outside, grad / (x * (1 - x)));
        },
};

constinit const Elementwise hypot_op{
    .name = "hypot",
    .accepts = Accepts::floats,
    .formula = [](X a, X b) { return hypot(a, b); },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          // A stored half may have overflowed.
          const Expr length = hypot(a, b);
          return Exprs{where(length == 0, 0, grad * (a / length)),
                       where(length == 0, 0, grad * (b / length))};
        },
};

constinit const Elementwise copysign_op{
    .name = "copysign",
    .promotion = Promotion::to_float,
    .formula = [](X a, X b) { return copysign(a, b); },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          return Exprs{grad * sign(a) * copysign(1, b), 0};
        },
};

Expr times_log(X x, X y) { return where((x == 0) & ~is_nan(y), 0, x * log(y)); }

constinit const Elementwise xlogy_op{
    .name = "xlogy",
    .promotion = Promotion::to_float,
    .formula = [](X a, X b) { return times_log(a, b); },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          return Exprs{where((a == 0) & (b <= 0), 0, times_log(grad, b)), grad * (a / b)};
        },
};

constinit const Elementwise logaddexp_op{
    .name = "logaddexp",
    .accepts = Accepts::floats,
    .formula = [](X a,
                  X b) { return where(is_inf(a) & (a == b), a, maximum(a, b) + log1p(exp(-abs(a - b)))); },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          return Exprs{grad * logistic(a - b), grad * logistic(b - a)};
        },
};

const Listing special_listings{&logit_op};

}  // namespace
}  // namespace ops

KILN_UNARY(erfc)
KILN_UNARY(erfinv)
KILN_UNARY(lgamma)
KILN_UNARY(sinc)
KILN_BINARY(hypot)
KILN_BINARY(copysign)
KILN_BINARY(xlogy)
KILN_BINARY_FUNCTIONS(logaddexp)
KILN_LIST(logaddexp, nullptr)

Tensor logit(const Tensor& input, std::optional<double> eps) {
  return ops::apply(ops::logit_op, {input, eps.value_or(ops::no_logit_eps)});
}
Tensor Tensor::logit(std::optional<double> eps) const { return kiln::logit(*this, eps); }
Tensor Tensor::logit_(std::optional<double> eps) const {
  return ops::apply_in_place(ops::logit_op, "logit_", {*this, eps.value_or(ops::no_logit_eps)});
}

}  // namespace kiln
