#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

struct UnaryCase {
  std::string name;
  Tensor (*function)(const Tensor&);
  Tensor (Tensor::*method)() const;
  Tensor (Tensor::*in_place)() const;
  Number (*reference)(Number);
  Range domain;
};

// Nothing but a macro can turn one name into the function, the method and its in-place form.
#define UNARY(name, formula, ...)                                                                     \
  UnaryCase {                                                                                         \
#name, name, &Tensor::name, &Tensor::name##_, [](Number x) -> Number { return formula; }, Range { \
      __VA_ARGS__                                                                                     \
    }                                                                                                 \
  }

std::vector<UnaryCase> unary_cases() {
  return {
      UNARY(abs, std::abs(x)),
      UNARY(neg, -x),
      UNARY(sign, (x > 0) - (x < 0)),
      UNARY(ceil, std::ceil(x)),
      UNARY(floor, std::floor(x)),
      UNARY(trunc, std::trunc(x)),
      UNARY(sqrt, std::sqrt(x), 0, 100),
      UNARY(rsqrt, 1 / std::sqrt(x), 0, 100),
      UNARY(reciprocal, 1 / x),
      UNARY(square, std::pow(x, 2)),
      UNARY(exp, std::exp(x), -87, 88),
      UNARY(exp2, std::exp2(x), -120, 120),
      UNARY(expm1, std::expm1(x)),
      UNARY(log, std::log(x), 0, 10),
      UNARY(log2, std::log2(x), 0, 10),
      UNARY(log10, std::log10(x), 0, 10),
      UNARY(log1p, std::log1p(x), -1, 4),
      UNARY(sin, std::sin(x), -100, 100),
      UNARY(cos, std::cos(x), -100, 100),
      UNARY(tan, std::tan(x)),
      UNARY(asin, std::asin(x), -1, 1),
      UNARY(acos, std::acos(x), -1, 1),
      UNARY(atan, std::atan(x)),
      UNARY(sinh, std::sinh(x)),
      UNARY(cosh, std::cosh(x)),
      UNARY(tanh, std::tanh(x), -10, 10),
      UNARY(erf, std::erf(x)),
      UNARY(sigmoid, 1 / (1 + std::exp(-x)), -30, 30),
      UNARY(relu, x < 0 ? 0 : x),
  };
}

/// Ordinary values, every order of magnitude with both signs, and the special ones.
Array inputs_for(const UnaryCase& unary, DType dtype) {
  Array inputs = Random(1).array({200}, dtype, unary.domain);
  for (int exponent = -30; exponent <= 30; ++exponent) {
    inputs.values.push_back(stored_as(dtype, std::pow(10.0L, exponent)));
    inputs.values.push_back(-inputs.values.back());
  }
  for (const double value : {0.0, -0.0, 0.5, -0.5, 88.5, 90.0, -95.0, -110.0, inf, -inf, not_a_number}) {
    inputs.values.push_back(value);
  }
  inputs.shape = {static_cast<std::int64_t>(inputs.values.size())};
  return inputs;
}

Array mapped(Array array, Number (*function)(Number)) {
  for (Number& value : array.values) value = function(value);
  return array;
}

TEST_CASE("each unary operation is within a few float32 ulps of the C library, in all three forms") {
  for (const UnaryCase& unary : unary_cases()) {
    CAPTURE(unary.name);
    const Array inputs = inputs_for(unary, float32);
    const Tensor x = make(inputs);
    const Tensor result = unary.function(x);
    expect_array(result, mapped(inputs, unary.reference), Tolerance{6e-7, 1e-38});
    expect_equal((x.*unary.method)(), result);
    expect_array(x, inputs, exact);

    CHECK((x.*unary.in_place)().is_same(x));
    expect_equal(x, result);
    CHECK(guards_intact(x));
  }
}

TEST_CASE("unary operations on float64 keep its precision") {
  for (const UnaryCase& unary : unary_cases()) {
    CAPTURE(unary.name);
    const Array inputs = inputs_for(unary, float64);
    expect_array(unary.function(make(inputs)), mapped(inputs, unary.reference), Tolerance{2e-15, 1e-307});
  }
}

TEST_CASE("half-precision operations compute in float32 and round once") {
  for (const DType dtype : {float16, bfloat16}) {
    const Array inputs = Random(2).array({100}, dtype);
    const auto logistic = [](Number x) { return 1 / (1 + std::exp(-x)); };
    expect_array(make(inputs).sigmoid(), mapped(inputs, logistic), exact);
  }
}

TEST_CASE("operations keep the sign of zero") {
  const Tensor x = tensor({-0.0, 0.0, -0.25});
  CHECK(std::signbit(values_of(x.neg())[1]));
  CHECK(!std::signbit(values_of(x.abs())[0]));
  for (const Tensor& result : {x.sqrt(), x.tanh(), x.sin(), x.expm1(), x.floor()}) {
    CHECK(std::signbit(values_of(result)[0]));
  }
  for (const Tensor& result : {x.ceil(), x.trunc(), x.round()}) CHECK(std::signbit(values_of(result)[2]));
}

TEST_CASE("round goes to the even neighbour, at any decimal place") {
  const Tensor x = tensor({-2.5, -1.5, 0.5, 1.5, 2.5, 2.51, 8388609.0, inf});
  expect_values(round(x), {-2, -2, 0, 2, 2, 3, 8388609, inf}, exact);
  expect_values(tensor({0.126, -3.14159}).round({.decimals = 2}), {0.13, -3.14});
  expect_values(tensor({1250.0, 1351.0}).round_({.decimals = -2}), {1200, 1400});
}

TEST_CASE("special values are recognised and replaced") {
  const Tensor x = tensor({1.5, not_a_number, inf, -inf});
  expect_values(isnan(x), {false, true, false, false});
  expect_values(isinf(x), {false, false, true, true});
  expect_values(isfinite(x), {true, false, false, false});
  expect_dtype(x.isnan(), bool_);
  expect_values(tensor({1, 2}).isfinite(), {true, true});
  expect_values(tensor({1, 2}).isinf(), {false, false});

  const float largest = std::numeric_limits<float>::max();
  expect_values(nan_to_num(x), {1.5, 0, largest, -largest}, exact);
  expect_values(x.to(float16).nan_to_num(), {1.5, 0, 65504, -65504}, exact);
  expect_values(x.nan_to_num_(7, 8, 9), {1.5, 7, 8, 9});
}

TEST_CASE("unary operations on integers wrap, and rounding leaves them alone") {
  const Tensor bytes = tensor({-128, -3, 0, 127}, {.dtype = int8});
  expect_values(bytes.abs(), {-128, 3, 0, 127});
  expect_values(-bytes, {-128, 3, 0, -127});
  expect_values(bytes.sign(), {-1, -1, 0, 1});
  expect_values(~bytes, {127, 2, -1, -128});
  const std::int64_t odd = (std::int64_t{1} << 60) + 1;
  expect_values(tensor({odd, -odd}).floor(), {odd, -odd});
  expect_values(tensor({odd, -odd}).round(), {odd, -odd});
  expect_values(tensor({4, 9}).sqrt(), {2.0, 3.0});
  expect_dtype(tensor({4, 9}).sqrt(), float32);
}

TEST_CASE("not is logical on any dtype and bitwise on integers and bools") {
  expect_values(logical_not(tensor({0.0, 0.1, not_a_number})), {true, false, false});
  expect_values(tensor({0.0, 2.0}).logical_not_(), {1.0, 0.0});
  expect_values(bitwise_not(tensor({true, false})), {false, true});
  expect_values(tensor({true, false}).bitwise_not_(), {false, true});
  CHECK_ERROR(tensor({1.0}).bitwise_not(), "bitwise_not", "float32");
  CHECK_ERROR(-tensor({true}), "neg", "bool");
}

}  // namespace
}  // namespace kiln::test
