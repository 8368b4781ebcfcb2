// Where no derivative exists, the gradient is the one that PyTorch chooses.

#include "support/testing.h"

namespace kiln::test {
namespace {

Tensor doubles(const NestedList& values) { return tensor(values, {.dtype = float64}); }

Tensor gradient_at(const NestedList& values, const std::function<Tensor(const Tensor&)>& function) {
  const Tensor x = doubles(values).requires_grad_();
  const Tensor y = function(x);
  y.backward(ones_like(y));
  return x.grad();
}

TEST_CASE("abs and relu have a gradient of zero at zero, and clamp passes it at its bounds") {
  expect_values(gradient_at({-1, 0, 1}, [](const Tensor& x) { return x.abs(); }), {-1, 0, 1});
  expect_values(gradient_at({-1, 0, 1}, [](const Tensor& x) { return x.relu(); }), {0, 0, 1});
  expect_values(gradient_at({-2, -1, 2, 3}, [](const Tensor& x) { return x.clamp(-1, 2); }), {0, 1, 1, 0});
  expect_values(gradient_at({1, inf, not_a_number}, [](const Tensor& x) { return x.nan_to_num(); }),
                {1, 0, 0});
}

TEST_CASE("ties share the gradient, except along a dimension of max and min") {
  const GeneralKernelsGuard few_kernels;
  const Tensor other = doubles({1, 1, 1});
  expect_values(gradient_at({0, 1, 2}, [&](const Tensor& x) { return maximum(x, other); }), {0, 0.5, 1});
  expect_values(gradient_at({0, 1, 2}, [&](const Tensor& x) { return minimum(other, x); }), {1, 0.5, 0});
  expect_values(gradient_at({3, 1, 3}, [](const Tensor& x) { return x.amax(); }), {0.5, 0, 0.5});
  expect_values(gradient_at({3, 1, 3}, [](const Tensor& x) { return x.max(); }), {0.5, 0, 0.5});
  expect_values(gradient_at({3, 1, 3}, [](const Tensor& x) { return x.max(0).values; }), {1, 0, 0});
  expect_values(gradient_at({3, 1, -3}, [](const Tensor& x) { return x.norm(inf); }), {0.5, 0, -0.5});
  expect_values(gradient_at({3, not_a_number}, [](const Tensor& x) { return x.max(); }), {0, 1});
}

TEST_CASE("zeros do not turn the gradients of prod, norm and std into NaN") {
  const GeneralKernelsGuard few_kernels;
  expect_values(gradient_at({{2, 0, 3}, {0, 5, 0}, {1, 2, 4}}, [](const Tensor& x) { return x.prod(1); }),
                {{0, 6, 0}, {0, 0, 0}, {8, 4, 2}});
  expect_values(gradient_at({0, 0}, [](const Tensor& x) { return x.norm(); }), {0, 0});
  expect_values(gradient_at({0, -2}, [](const Tensor& x) { return x.norm(1); }), {0, -1});
  expect_values(gradient_at({2, 2}, [](const Tensor& x) { return x.std(); }), {0, 0});
  expect_values(gradient_at({-inf, 0}, [](const Tensor& x) { return x.logsumexp(0); }), {0, 1});
}

TEST_CASE("pow has finite gradients at a base or an exponent of zero") {
  expect_values(gradient_at({0, 2}, [](const Tensor& x) { return x.pow(0); }), {0, 0});
  expect_values(gradient_at({0, -2}, [](const Tensor& x) { return x.pow(2); }), {0, -4});
  expect_values(gradient_at({0, 0}, [](const Tensor& x) { return x.pow(doubles({0, 1})); }), {0, 1});
  expect_values(gradient_at({0, 2}, [](const Tensor& x) { return doubles({0, 0}).pow(x); }), {0, 0});
  expect_values(gradient_at({0, 4}, [](const Tensor& x) { return x.sqrt(); }), {inf, 0.25});
}

TEST_CASE("an infinite gradient does not leak into the side that was not taken") {
  const Tensor mask = tensor({true, false});
  expect_values(gradient_at({4, 9},
                            [&](const Tensor& x) {
                              return where(mask, x, doubles({0, 0})).sqrt();
                            }),
                {0.25, 0});
  expect_values(gradient_at({4, -1}, [](const Tensor& x) { return x.relu().sqrt(); }), {0.25, 0});
}

}  // namespace
}  // namespace kiln::test
