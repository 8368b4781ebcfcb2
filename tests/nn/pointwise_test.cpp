// Activations and dropout.

#include <cmath>
#include <numbers>

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("activations follow their formulas and their finite differences") {
  struct Activation {
    Tensor (*function)(const Tensor&);
    Number (*formula)(Number);
  };
  const Activation activations[] = {
      {[](const Tensor& x) { return leaky_relu(x, 0.25); }, [](Number x) { return x > 0 ? x : x / 4; }},
      {[](const Tensor& x) { return gelu(x); },
       [](Number x) { return x * std::erfc(-x / std::sqrt(2.0L)) / 2; }},
      {[](const Tensor& x) { return gelu(x, {.approximate = "tanh"}); },
       [](Number x) {
         return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
       }},
      {[](const Tensor& x) { return silu(x); }, [](Number x) { return x / (1 + std::exp(-x)); }},
  };
  Random random(1);
  for (const Activation& activation : activations) {
    Array array = random.array({12}, float64);
    const Tensor x = make(array);
    for (Number& value : array.values) value = activation.formula(value);
    expect_array(activation.function(x), array, Tolerance{1e-12, 1e-14});
    expect_gradient([&](const Tensors& inputs) { return activation.function(inputs[0]); }, {x});
  }
}

TEST_CASE("activations work in place, and refuse integers and unknown approximations") {
  const Tensor x = tensor({-2.0, 2.0}, {.dtype = float64});
  CHECK(leaky_relu(x, 0.5, true).is_same(x));
  expect_values(x, {-1, 2});
  expect_gradient([](const Tensors& inputs) { return silu(inputs[0].clone(), true); }, {x});
  CHECK_ERROR(gelu(tensor({1})), "gelu", "int64");
  CHECK_ERROR(gelu(x, {.approximate = "erf"}), "gelu", "'erf'");
}

TEST_CASE("dropout zeroes about p of the elements and scales the rest") {
  manual_seed(1);
  constexpr int count = 10000;
  int dropped = 0;
  int scaled = 0;
  for (const double value : values_of(dropout(full({count}, 3.0), 0.25))) {
    dropped += value == 0 ? 1 : 0;
    scaled += value == 4 ? 1 : 0;
  }
  CHECK(dropped + scaled == count);
  // Five standard deviations.
  CHECK(std::abs(dropped - count / 4) < 220);
}

TEST_CASE("dropout's mask depends on the seed and not on the layout, and backward uses the same one") {
  manual_seed(2);
  const Tensor x = ones({8, 8}, {.requires_grad = true});
  const Tensor first = dropout(x);
  CHECK_FALSE(dropout(x).equal(first));
  first.sum().backward();
  expect_equal(x.grad(), first.detach());

  manual_seed(2);
  x.set_grad({});
  const Tensor target = x.clone().t();
  CHECK(dropout(target, 0.5, true, true).is_same(target));
  expect_equal(target.detach(), first.detach());
  target.sum().backward();
  expect_equal(x.grad().t(), first.detach());
}

TEST_CASE("dropout at the ends of its range, and outside training") {
  const Tensor x = ones({3});
  CHECK(dropout(x, 0).is_same(x));
  CHECK(dropout(x, 0.5, false).is_same(x));
  expect_values(dropout(x, 1), {0, 0, 0});
  expect_shape(dropout(empty({0, 2})), {0, 2});
  CHECK_ERROR(dropout(x, 1.5, false), "dropout", "1.5");
  CHECK_ERROR(dropout(tensor({1})), "dropout", "int64");
}

}  // namespace
}  // namespace kiln::test
