// The activations that are made of straight or quadratic pieces.

#include "core/tensor_impl.h"
#include "kiln/activations.h"
#include "ops/elementwise/elementwise.h"
#include "ops/nn/activations.h"

namespace kiln {
namespace ops {
namespace {

/// NaN stays, and a bound that is NaN does nothing. That makes each side one instruction.
Expr bounded(X x, X low, X high) {
  const Expr raised = where(x < low, low, x);
  return where(raised > high, high, raised);
}

Expr gradient_between(X grad, X x, X low, X high) { return where((x <= low) | (x >= high), 0, grad); }

constinit const Elementwise leaky_relu_op{
    .name = "leaky_relu",
    .accepts = Accepts::floats,
    .coefficients = 1,
    .formula = [](X x, X slope) { return where(x > 0, x, x * slope); },
    .derivative = [](X grad, X x, X slope, X /*y*/) { return where(x > 0, grad, grad * slope); },
};

constinit const Elementwise prelu_op{
    .name = "prelu",
    .part = "broadcast",
    .accepts = Accepts::floats,
    .check = [](const Given& given) { given.require_input_dtype(1, "weight"); },
    .formula = [](X x, X slope) { return where(x > 0, x, x * slope); },
    .derivative =
        [](X grad, X x, X slope, X /*y*/) {
          return Exprs{where(x > 0, grad, grad * slope), where(x > 0, 0, grad * x)};
        },
};

constinit const Elementwise relu6_op{
    .name = "relu6",
    .accepts = Accepts::numbers,
    .formula = [](X x) { return bounded(x, 0, 6); },
    .derivative = [](X grad, X x, X /*y*/) { return gradient_between(grad, x, 0, 6); },
};

void check_hardtanh(const Given& given) {
  const std::optional<Scalar> low = given.number(1);
  const std::optional<Scalar> high = given.number(2);
  if (low && high && !(low->to<double>() <= high->to<double>()))
    fail(given.name, "min_val cannot be greater than max_val, got {} and {}", *low, *high);
  if (low && given.promoted == uint8 && low->to<double>() < 0)
    fail(given.name, "min_val cannot be negative for uint8, got {}", *low);
  require_numbers_fit(given);
}

constinit const Elementwise hardtanh_op{
    .name = "hardtanh",
    .accepts = Accepts::numbers,
    .coefficients = 2,
    .truncates_coefficients = true,
    .check = check_hardtanh,
    .formula = [](X x, X low, X high) { return bounded(x, low, high); },
    .derivative = [](X grad, X x, X low, X high, X /*y*/) { return gradient_between(grad, x, low, high); },
};

Expr ramp(X x) { return bounded(x + 3, 0, 6) * (1.0 / 6); }

constinit const Elementwise hardsigmoid_op{
    .name = "hardsigmoid",
    .accepts = Accepts::floats,
    .formula = [](X x) { return ramp(x); },
    .derivative = [](X grad, X x, X /*y*/) { return where(abs(x) < 3, grad * (1.0 / 6), 0); },
};

constinit const Elementwise hardswish_op{
    .name = "hardswish",
    .accepts = Accepts::floats,
    .formula = [](X x) { return x * ramp(x); },
    .derivative =
        [](X grad, X x, X /*y*/) {
          return where(x <= -3, 0, where(x < 3, grad * ((x + 1.5) * (1.0 / 3)), grad));
        },
};

constinit const Elementwise threshold_op{
    .name = "threshold",
    .accepts = Accepts::numbers,
    .coefficients = 2,
    .truncates_coefficients = true,
    .check =
        [](const Given& given) {
          given.require_fit(1, compute_dtype(given.promoted));
          given.require_fit(2, given.promoted);
        },
    .formula = [](X x, X limit, X value) { return where(x <= limit, value, x); },
    .derivative = [](X grad, X x, X limit, X /*value*/, X /*y*/) { return where(x <= limit, 0, grad); },
};

constinit const Elementwise hardshrink_op{
    .name = "hardshrink",
    .accepts = Accepts::floats,
    .coefficients = 1,
    .formula = [](X x, X lambd) { return where(abs(x) <= lambd, 0, x); },
    .derivative = [](X grad, X x, X lambd, X /*y*/) { return where(abs(x) <= lambd, 0, grad); },
};

void check_softshrink(const Given& given) {
  const auto lambd = given.number(1).value_or(0).to<double>();
  if (!(lambd >= 0)) fail(given.name, "lambd cannot be negative, got {}", lambd);
  require_numbers_fit(given);
}

constinit const Elementwise softshrink_op{
    .name = "softshrink",
    .accepts = Accepts::floats,
    .coefficients = 1,
    .check = check_softshrink,
    .formula = [](X x, X lambd) { return where(abs(x) <= lambd, 0, x - copysign(lambd, x)); },
    .derivative = [](X grad, X x, X lambd, X /*y*/) { return where(abs(x) <= lambd, 0, grad); },
};

const Listing piecewise_listings{&leaky_relu_op, &prelu_op,       &relu6_op,
                                 &hardtanh_op,   &hardsigmoid_op, &hardswish_op,
                                 &threshold_op,  &hardshrink_op,  &softshrink_op};

}  // namespace

Tensor broadcast_prelu(const Tensor& input, const Tensor& weight) { return apply(prelu_op, {input, weight}); }

}  // namespace ops

Tensor nn::functional::leaky_relu(const Tensor& input, double negative_slope, bool inplace) {
  return ops::apply_as(ops::leaky_relu_op, inplace ? "leaky_relu_" : "leaky_relu", {input, negative_slope});
}

Tensor nn::functional::prelu(const Tensor& input, const Tensor& weight) {
  const TensorImpl& self = impl(input, "prelu");
  const TensorImpl& slopes = impl(weight, "prelu");
  const std::int64_t channels = self.rank() > 1 ? self.shape[1] : 1;
  if (slopes.rank() > 1 || (slopes.numel != 1 && slopes.numel != channels)) {
    fail("prelu", "an input of shape {} needs one weight, or a vector of {}, got shape {}", self.shape,
         channels, slopes.shape);
  }
  Dims shape = Dims::filled(self.rank(), 1);
  if (self.rank() > 1) shape[1] = slopes.numel;
  return ops::broadcast_prelu(input, weight.view(shape));
}

Tensor nn::functional::relu6(const Tensor& input, bool inplace) {
  return ops::apply_as(ops::relu6_op, inplace ? "relu6_" : "relu6", {input});
}

Tensor nn::functional::hardtanh(const Tensor& input, Scalar min_val, Scalar max_val, bool inplace) {
  return ops::apply_as(ops::hardtanh_op, inplace ? "hardtanh_" : "hardtanh", {input, min_val, max_val});
}

Tensor nn::functional::hardsigmoid(const Tensor& input, bool inplace) {
  return ops::apply_as(ops::hardsigmoid_op, inplace ? "hardsigmoid_" : "hardsigmoid", {input});
}

Tensor nn::functional::hardswish(const Tensor& input, bool inplace) {
  return ops::apply_as(ops::hardswish_op, inplace ? "hardswish_" : "hardswish", {input});
}

Tensor nn::functional::threshold(const Tensor& input, Scalar threshold, Scalar value, bool inplace) {
  return ops::apply_as(ops::threshold_op, inplace ? "threshold_" : "threshold", {input, threshold, value});
}

Tensor nn::functional::hardshrink(const Tensor& input, double lambd) {
  return ops::apply(ops::hardshrink_op, {input, lambd});
}

Tensor nn::functional::softshrink(const Tensor& input, double lambd) {
  return ops::apply(ops::softshrink_op, {input, lambd});
}

}  // namespace kiln
