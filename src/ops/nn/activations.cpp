// The smooth activations.

#include "ops/nn/activations.h"

#include <numbers>

#include "jit/special.h"
#include "kiln/activations.h"
#include "ops/elementwise/elementwise.h"
#include "ops/nn/checks.h"

namespace kiln {
namespace ops {
namespace {

constexpr double inverse_root_two_pi = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
constexpr double root_two_over_pi = 2 * inverse_root_two_pi;
constexpr double cubic_weight = 0.044715;

/// `(1 + tanh(u)) / 2` is the logistic function of `2u`, which keeps its digits where tanh is nearly -1.
Expr gelu_logit(X x) { return 2 * root_two_over_pi * (x + cubic_weight * (x * x * x)); }

constinit const Elementwise gelu_op{
    .name = "gelu",
    .accepts = Accepts::floats,
    .formula = [](X x) { return x * normal_distribution(x); },
    .derivative =
        [](X grad, X x, X /*y*/) {
          return grad * (normal_distribution(x) + x * (inverse_root_two_pi * exp(-0.5 * x * x)));
        },
};

constinit const Elementwise gelu_tanh_op{
    .name = "gelu",
    .part = "tanh",
    .accepts = Accepts::floats,
    .formula = [](X x) { return x / one_plus_exp(-gelu_logit(x)); },
    .derivative =
        [](X grad, X x, X /*y*/) {
          const Expr gate = logistic(gelu_logit(x));
          const Expr bend = gate * (1 - gate);
          // Where the gate is flat, the inner slope may have overflowed.
          const Expr inner_slope =
              where(bend == 0, 0, 2 * root_two_over_pi * (1 + 3 * cubic_weight * (x * x)));
          return grad * (gate + x * bend * inner_slope);
        },
};

constinit const Elementwise silu_op{
    .name = "silu",
    .accepts = Accepts::floats,
    .formula = [](X x) { return x / one_plus_exp(-x); },
    .derivative =
        [](X grad, X x, X /*y*/) {
          const Expr gate = logistic(x);
          return grad * gate * (1 + x * (1 - gate));
        },
};

/// Beyond this, `tanh(softplus(x))` is 1 in every dtype.
constexpr double mish_saturation = 20;

/// `tanh(softplus(x))` is `n / (n + 2)` for the `n` that this makes of `exp(x)`.
Expr mish_numerator(X grown) { return grown * (grown + 2); }
Expr mish_exp(X x) { return exp(where(x > mish_saturation, mish_saturation, x)); }

constinit const Elementwise mish_op{
    .name = "mish",
    .accepts = Accepts::floats,
    .formula =
        [](X x) {
          const Expr n = mish_numerator(mish_exp(x));
          return x * (n / (n + 2));
        },
    .derivative =
        [](X grad, X x, X /*y*/) {
          const Expr grown = mish_exp(x);
          const Expr n = mish_numerator(grown);
          const Expr slope = (n + x * (4 * grown * (grown + 1) / (n + 2))) / (n + 2);
          return where(x > mish_saturation, grad, grad * slope);
        },
};

// The exponentials get only the negative side, because libmvec is slow where they overflow.
Expr exponential_unit(X x, X alpha, X input_scale) {
  return where(x > 0, x, alpha * expm1(where(x > 0, 0, x) * input_scale));
}
Expr exponential_unit_gradient(X grad, X x, X slope_at_zero, X input_scale) {
  return where(x > 0, grad, grad * (slope_at_zero * exp(where(x > 0, 0, x) * input_scale)));
}

constinit const Elementwise elu_op{
    .name = "elu",
    .accepts = Accepts::floats,
    .coefficients = 3,
    .formula = [](X x, X alpha, X scale,
                  X input_scale) { return scale * exponential_unit(x, alpha, input_scale); },
    .derivative =
        [](X grad, X x, X alpha, X scale, X input_scale, X /*y*/) {
          return scale * exponential_unit_gradient(grad, x, alpha * input_scale, input_scale);
        },
};

constexpr double selu_alpha = 1.6732632423543772;
constexpr double selu_scale = 1.0507009873554805;

constinit const Elementwise selu_op{
    .name = "selu",
    .accepts = Accepts::floats,
    .formula = [](X x) { return selu_scale * exponential_unit(x, selu_alpha, 1); },
    .derivative = [](X grad, X x,
                     X /*y*/) { return selu_scale * exponential_unit_gradient(grad, x, selu_alpha, 1); },
};

void check_celu(const Given& given) {
  if (given.number(1).value_or(1).to<double>() == 0) fail(given.name, "alpha cannot be 0");
}

constinit const Elementwise celu_op{
    .name = "celu",
    .accepts = Accepts::floats,
    .coefficients = 1,
    .check = check_celu,
    .formula = [](X x, X alpha) { return exponential_unit(x, alpha, 1 / alpha); },
    .derivative = [](X grad, X x, X alpha,
                     X /*y*/) { return exponential_unit_gradient(grad, x, 1, 1 / alpha); },
};

constinit const Elementwise softplus_op{
    .name = "softplus",
    .accepts = Accepts::floats,
    .coefficients = 2,
    .formula = [](X x, X beta, X limit) { return where(x * beta > limit, x, log1p_exp(x * beta) / beta); },
    .derivative = [](X grad, X x, X beta, X limit,
                     X /*y*/) { return where(x * beta > limit, grad, grad * logistic(x * beta)); },
};

constinit const Elementwise logsigmoid_op{
    .name = "logsigmoid",
    .accepts = Accepts::floats,
    .formula = [](X x) { return -log1p_exp(-x); },
    .derivative = [](X grad, X x, X /*y*/) { return grad * logistic(-x); },
};

constinit const Elementwise softsign_op{
    .name = "softsign",
    .promotion = Promotion::to_float,
    .accepts = Accepts::numbers,
    .formula = [](X x) { return x / (1 + abs(x)); },
    .derivative = [](X grad, X x, X /*y*/) { return grad / (1 + abs(x)) / (1 + abs(x)); },
};

constinit const Elementwise tanhshrink_op{
    .name = "tanhshrink",
    .promotion = Promotion::to_float,
    .accepts = Accepts::numbers,
    .formula =
        [](X x) {
          // Near 0 the difference cancels. There it is x cosh(x) - sinh(x), as a series, over cosh(x).
          const Expr series = polynomial(x * x, {0, 1.0 / 3, 1.0 / 30, 1.0 / 840, 1.0 / 45360, 1.0 / 3991680,
                                                 1.0 / 518918400, 1.0 / 93405312000});
          const Expr t = tanh(x);
          return where(abs(x) < 0.5, x * series * sqrt(1 - t * t), x - t);
        },
    .derivative = [](X grad, X x, X /*y*/) { return grad * tanh(x) * tanh(x); },
};

constinit const Elementwise glu_op{
    .name = "glu",
    .part = "halves",
    .accepts = Accepts::floats,
    .formula = [](X a, X b) { return a * logistic(b); },
    .derivative =
        [](X grad, X a, X b, X /*y*/) {
          return Exprs{grad * logistic(b), grad * (a * (logistic(b) * logistic(-b)))};
        },
};

const Listing activations_listings{&gelu_op,       &gelu_tanh_op, &silu_op,       &mish_op,
                                   &elu_op,        &selu_op,      &celu_op,       &softplus_op,
                                   &logsigmoid_op, &softsign_op,  &tanhshrink_op, &glu_op};

}  // namespace

Tensor scaled_elu(const Tensor& input, double alpha, double scale, double input_scale, bool inplace) {
  return apply_as(elu_op, inplace ? "elu_" : "elu", {input, alpha, scale, input_scale});
}

}  // namespace ops

Tensor nn::functional::gelu(const Tensor& input, const GeluOptions& options) {
  if (options.approximate == "tanh") return ops::apply(ops::gelu_tanh_op, {input});
  if (options.approximate != "none")
    fail("gelu", "approximate must be 'none' or 'tanh', got '{}'", options.approximate);
  return ops::apply(ops::gelu_op, {input});
}

Tensor nn::functional::silu(const Tensor& input, bool inplace) {
  return ops::apply_as(ops::silu_op, inplace ? "silu_" : "silu", {input});
}

Tensor nn::functional::mish(const Tensor& input, bool inplace) {
  return ops::apply_as(ops::mish_op, inplace ? "mish_" : "mish", {input});
}

Tensor nn::functional::elu(const Tensor& input, double alpha, bool inplace) {
  return ops::scaled_elu(input, alpha, 1, 1, inplace);
}

Tensor nn::functional::selu(const Tensor& input, bool inplace) {
  return ops::apply_as(ops::selu_op, inplace ? "selu_" : "selu", {input});
}

Tensor nn::functional::celu(const Tensor& input, double alpha, bool inplace) {
  return ops::apply_as(ops::celu_op, inplace ? "celu_" : "celu", {input, alpha});
}

Tensor nn::functional::softplus(const Tensor& input, double beta, double threshold) {
  return ops::apply(ops::softplus_op, {input, beta, threshold});
}

Tensor nn::functional::logsigmoid(const Tensor& input) { return ops::apply(ops::logsigmoid_op, {input}); }

Tensor nn::functional::softsign(const Tensor& input) { return ops::apply(ops::softsign_op, {input}); }

Tensor nn::functional::tanhshrink(const Tensor& input) { return ops::apply(ops::tanhshrink_op, {input}); }

Tensor nn::functional::glu(const Tensor& input, std::int64_t dim) {
  const TensorImpl& self = ops::float_tensor("glu", input);
  const std::int64_t size = size_at(self.shape, wrap_dim("glu", dim, self.rank()));
  if (size % 2 != 0) fail("glu", "dimension {} must have an even size, got shape {}", dim, self.shape);
  const std::vector<Tensor> halves = input.split(Dims{size / 2, size / 2}, dim);
  return ops::apply(ops::glu_op, {halves[0], halves[1]});
}

Tensor nn::functional::softmin(const Tensor& input, std::int64_t dim, std::optional<DType> dtype) {
  const Tensor values = dtype ? input.to(*dtype) : input;
  wrap_dim("softmin", dim, ops::float_tensor("softmin", values).rank());
  return values.neg().softmax(dim, dtype);
}

}  // namespace kiln
