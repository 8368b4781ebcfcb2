#include <numbers>

#include "kiln/functional.h"
#include "ops/elementwise/elementwise.h"

namespace kiln {
namespace ops {
namespace {

constexpr double inverse_root_two_pi = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
constexpr double root_two_over_pi = 2 * inverse_root_two_pi;
constexpr double cubic_weight = 0.044715;

Expr normal_distribution(X x) { return 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2))); }
Expr gelu_tanh(X x) { return tanh(root_two_over_pi * (x + cubic_weight * (x * x * x))); }

constinit const Elementwise leaky_relu_op{
    .name = "leaky_relu",
    .accepts = Accepts::floats,
    .coefficients = 1,
    .formula = [](X x, X slope) { return where(x > 0, x, x * slope); },
    .derivative = [](X grad, X x, X slope, X /*y*/) { return where(x > 0, grad, grad * slope); },
};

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
    .formula = [](X x) { return 0.5 * x * (1 + gelu_tanh(x)); },
    .derivative =
        [](X grad, X x, X /*y*/) {
          const Expr t = gelu_tanh(x);
          const Expr inner_slope = root_two_over_pi * (1 + 3 * cubic_weight * (x * x));
          return grad * (0.5 * (1 + t) + 0.5 * x * (1 - t * t) * inner_slope);
        },
};

constinit const Elementwise silu_op{
    .name = "silu",
    .accepts = Accepts::floats,
    .formula = [](X x) { return x / (1 + exp(-x)); },
    .derivative =
        [](X grad, X x, X /*y*/) {
          const Expr gate = 1 / (1 + exp(-x));
          return grad * gate * (1 + x * (1 - gate));
        },
};

const Listing activations_listings{&leaky_relu_op, &gelu_op, &gelu_tanh_op, &silu_op};

}  // namespace
}  // namespace ops

Tensor nn::functional::leaky_relu(const Tensor& input, double negative_slope, bool inplace) {
  return ops::apply_as(ops::leaky_relu_op, inplace ? "leaky_relu_" : "leaky_relu", {input, negative_slope});
}

Tensor nn::functional::gelu(const Tensor& input, const GeluOptions& options) {
  if (options.approximate == "tanh") return ops::apply(ops::gelu_tanh_op, {input});
  if (options.approximate != "none")
    fail("gelu", "approximate must be 'none' or 'tanh', got '{}'", options.approximate);
  return ops::apply(ops::gelu_op, {input});
}

Tensor nn::functional::silu(const Tensor& input, bool inplace) {
  return ops::apply_as(ops::silu_op, inplace ? "silu_" : "silu", {input});
}

}  // namespace kiln
