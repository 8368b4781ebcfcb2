// The rarer elementwise operations and the activations, against the host's functions in long double.

#include <cmath>
#include <numbers>

#include "support/testing.h"

namespace kiln::test {
namespace {

constexpr Number long_pi = std::numbers::pi_v<Number>;

struct Curve {
  const char* name;
  Tensor (*function)(const Tensor&);
  Number (*reference)(Number);
  /// The size of the largest argument.
  Number limit = inf;
};

Number bisected_erfinv(Number y) {
  Number low = 0;
  Number high = std::fabs(y) < 0.5 ? 2 * std::fabs(y) : 7;
  for (int i = 0; i < 80; ++i) {
    const Number middle = (low + high) / 2;
    const bool is_short =
        std::fabs(y) < 0.5 ? std::erf(middle) < std::fabs(y) : std::erfc(middle) > 1 - std::fabs(y);
    (is_short ? low : high) = middle;
  }
  return std::copysign(low, y);
}

Number soft_plus(Number x) { return x > 100 ? x : std::log1p(std::exp(x)); }
Number six_ramp(Number x) { return std::fmin(std::fmax(x + 3, 0), 6) / 6; }

#define CURVE(call, value, ...)                                                                        \
  Curve {                                                                                              \
#call, [](const Tensor& x) { return call; }, [](Number x) -> Number { return value; }, __VA_ARGS__ \
  }

std::vector<Curve> curves() {
  return {
      CURVE(x.acosh(), std::acosh(x)),
      CURVE(x.asinh(), std::asinh(x)),
      CURVE(x.atanh(), std::atanh(x)),
      CURVE(x.erfc(), std::erfc(x)),
      CURVE(x.erfinv(), bisected_erfinv(x), 1),
      CURVE(x.lgamma(), std::lgamma(x)),
      CURVE(x.sinc(), x == std::rint(x) ? 0 : std::sin(long_pi * x) / (long_pi * x)),
      CURVE(x.frac(), x - std::trunc(x)),
      CURVE(x.deg2rad(), x * long_pi / 180),
      CURVE(x.rad2deg(), x * 180 / long_pi),
      CURVE(x.logit(), std::log(x) - std::log1p(-x)),
      CURVE(elu(x, 1.5), x > 0 ? x : 1.5 * std::expm1(x)),
      CURVE(selu(x), 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x))),
      CURVE(celu(x, 2), x > 0 ? x : 2 * std::expm1(x / 2)),
      CURVE(softplus(x, 2, 1000), soft_plus(2 * x) / 2),
      CURVE(logsigmoid(x), -soft_plus(-x)),
      CURVE(mish(x), x * std::tanh(soft_plus(x))),
      CURVE(softsign(x), x / (1 + std::fabs(x))),
      CURVE(tanhshrink(x), std::fabs(x) < 1e-2
                               ? x * x * x * (1 / 3.0L - x * x * (2 / 15.0L - x * x * 17 / 315))
                               : x - std::tanh(x)),
      CURVE(relu6(x), std::fmin(std::fmax(x, 0), 6)),
      CURVE(hardtanh(x, -2, 0.5), std::fmin(std::fmax(x, -2), 0.5)),
      CURVE(hardsigmoid(x), six_ramp(x)),
      CURVE(hardswish(x), x * six_ramp(x)),
      CURVE(threshold(x, 0.5, 9), x > 0.5 ? x : 9),
      CURVE(hardshrink(x), std::fabs(x) > 0.5 ? x : 0),
      CURVE(softshrink(x), std::fabs(x) > 0.5 ? x - std::copysign(0.5, x) : 0),
  };
}

#undef CURVE

/// Tiny, ordinary and huge numbers of both signs, and some close to 1.
Array spread_arguments(DType dtype, Number limit) {
  Array array{.shape = {}, .dtype = dtype, .values = {}};
  for (const Number size : {1e-30,  1e-11, 3e-4, 0.1, 0.16, 0.3,  0.499, 0.7,     0.9999, 1 - 0x1p-23,
                            1.0001, 1.3,   2.9,  4.3, 8.2,  30.3, 95.6,  4000.25, 1e20,   1e35}) {
    if (size >= limit) continue;
    array.values.push_back(stored_as(dtype, size));
    array.values.push_back(stored_as(dtype, -size));
  }
  array.shape = {std::ssize(array.values)};
  return array;
}

TEST_CASE("special functions and activations keep their digits on tiny, ordinary and huge arguments") {
  for (const Curve& curve : curves()) {
    for (const DType dtype : {float32, float64}) {
      INFO(std::string(curve.name), " of ", dtype);
      Array expected = spread_arguments(dtype, curve.limit);
      const Tensor x = make(expected);
      for (Number& value : expected.values) value = stored_as(dtype, curve.reference(value));
      // CUDA's lgamma is accurate only absolutely, near its zeros.
      const double floor = on_cuda() && curve.name == std::string("x.lgamma()") ? 1e-6 : 1e-37;
      expect_array(curve.function(x), expected, Tolerance{dtype == float32 ? 3e-6 : 1e-11, floor});
    }
  }
}

Tensor gradient_at(const Curve& curve, const Array& array) {
  const Tensor x = make(array).requires_grad_();
  curve.function(x).backward(ones_like(x));
  return x.grad();
}

TEST_CASE("their gradients agree with finite differences, and keep their digits in float32") {
  for (const Curve& curve : curves()) {
    INFO(std::string(curve.name));
    Array slopes{.shape = {7}, .dtype = float64, .values = {-3.4, -0.8, -0.1, 0.2, 0.7, 1.6, 6.5}};
    if (curve.limit == 1) slopes.values = {-0.99, -0.8, -0.1, 0, 0.2, 0.7, 0.95};
    const Tensor gradient = gradient_at(curve, slopes);
    const std::vector<double> actual = values_of(gradient);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const Number x = slopes.values[i];
      const auto slope =
          static_cast<double>((curve.reference(x + 1e-7L) - curve.reference(x - 1e-7L)) / 2e-7L);
      if (!std::isnan(slope)) CHECK(actual[i] == doctest::Approx(slope).epsilon(1e-7));
    }

    Array arguments = spread_arguments(float32, curve.limit);
    const Tensor single = gradient_at(curve, arguments);
    arguments.dtype = float64;
    Array expected = read(gradient_at(curve, arguments));
    expected.dtype = float32;
    for (Number& value : expected.values) value = stored_as(float32, value);
    expect_array(single, expected, Tolerance{2e-5, 1e-37});
  }
}

TEST_CASE("functions of two floats neither overflow nor lose the special cases") {
  expect_values(hypot(tensor({3e30, 3e-30}), tensor({4e30, 4e-30})), {5e30, 5e-30}, Tolerance{1e-6, 0});
  expect_values(logaddexp(tensor({1000.0, -inf, inf, 0.0}), tensor({1000.0, -inf, inf, -30.0})),
                {1000.693147, -inf, inf, 9.357623e-14}, Tolerance{1e-6, 0});
  expect_values(xlogy(tensor({0.0, 0.0, 2.0}), tensor({0.0, not_a_number, 4.0})),
                {0, not_a_number, 2.7725887});
  expect_values(copysign(tensor({1.0, -2.0}), tensor({-0.0, 3.0})), {-1, 2});
  const Tensor a = tensor({not_a_number, 1.0, 5.0});
  const Tensor b = tensor({2.0, not_a_number, 3.0});
  expect_values(fmax(a, b), {2, 1, 5});
  expect_values(fmin(a, b), {2, 1, 3});
  expect_values(rsub(tensor({1.0, 2.0}), 10, {.alpha = 3}), {7, 4});
  CHECK_ERROR(hypot(tensor({3}), tensor({4})), "hypot", "int64");
}

TEST_CASE("the gradients of atan2 and addcdiv survive operands whose squares do not") {
  const Tensor a = tensor({3e30, 3e-30}, {.requires_grad = true});
  const Tensor b = tensor({4e30, 4e-30}, {.requires_grad = true});
  atan2(a, b).backward(ones({2}));
  expect_values(a.grad(), {1.6e-31, 1.6e29}, Tolerance{1e-6, 0});
  expect_values(b.grad(), {-1.2e-31, -1.2e29}, Tolerance{1e-6, 0});
  b.set_grad({});
  addcdiv(zeros({2}), a.detach(), b).backward(ones({2}));
  expect_values(b.grad(), {-1.875e-31, -1.875e29}, Tolerance{1e-6, 0});
}

TEST_CASE("tests of sign and closeness") {
  const Tensor x = tensor({-0.0, 0.0, -inf, inf, not_a_number});
  expect_values(signbit(x), {true, false, true, false, false});
  expect_values(isposinf(x), {false, false, false, true, false});
  expect_values(isneginf(x), {false, false, true, false, false});
  const Tensor y = tensor({1e-9, 1e-7, -inf, 1e38, not_a_number});
  expect_values(isclose(x, y), {true, false, true, false, false});
  expect_values(isclose(x, y, 0, 1e-6, true), {true, true, true, false, true});
  expect_values(isclose(tensor({100, 100}), tensor({101, 103}), 0.02), {true, false});
  CHECK_ERROR(isclose(x, y.to(float64)), "isclose", "float64");
}

TEST_CASE("a shift by the dtype's width or more, or by a negative count, shifts every bit out") {
  const Tensor counts = tensor({1, 7, 8, 100, -1}, {.dtype = int8});
  expect_values(bitwise_left_shift(full({5}, -3, {.dtype = int8}), counts), {-6, -128, 0, 0, 0});
  expect_values(bitwise_right_shift(full({5}, -100, {.dtype = int8}), counts), {-50, -1, -1, -1, -1});
  expect_values(bitwise_right_shift(full({5}, 200, {.dtype = uint8}), counts.view(uint8)), {100, 1, 0, 0, 0});
  expect_values(bitwise_left_shift(tensor({1, 1}), tensor({40, 64})), {std::int64_t{1} << 40, 0});
  CHECK_ERROR(bitwise_left_shift(ones({2}), 1), "bitwise_left_shift", "float32");
}

TEST_CASE("prelu has a slope for each channel, and glu gates one half by the other") {
  const Tensor x = tensor({{{-1.0, 2.0}, {-3.0, -4.0}}});
  expect_values(prelu(x, tensor({0.5, 2.0})), {{{-0.5, 2}, {-6, -8}}});
  CHECK_ERROR(prelu(x, ones({3})), "prelu", "[1, 2, 2]", "[3]");
  expect_values(glu(tensor({{2.0, 4.0, 0.0, std::log(3.0)}})), {{1, 3}});
  CHECK_ERROR(glu(ones({2, 3})), "glu", "even", "[2, 3]");
  expect_values(softmin(tensor({0.0, std::log(3.0)}), 0), {0.75, 0.25});
}

}  // namespace
}  // namespace kiln::test
