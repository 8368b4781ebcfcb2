#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("a fused function's derivative matches finite differences") {
  const auto fused = fuse([](auto x, auto y, auto k) {
    const auto shared = sin(x * y) + pow(x, 2);
    return std::tuple{shared * k + maximum(x, y), where(x > y, exp(shared), y / (1 + x * x))};
  });
  Random random(2);
  const Tensors inputs{random.dense({3, 4}, float64, {-1, 1}), random.dense({4}, float64, {-1, 1})};
  expect_gradient([&](const Tensors& in) { return fused(in[0], in[1], 1.5)[0]; }, inputs);
  expect_gradient(
      [&](const Tensors& in) {
        const auto results = fused(in[0], in[1], 1.5);
        return results[0] * results[1];
      },
      inputs);
}

TEST_CASE("a closing reduction has a derivative") {
  Random random(3);
  const Tensors inputs{random.dense({3, 4}, float64), random.dense({3, 1}, float64)};
  const auto check = [&](const auto& lambda) {
    const auto fused = fuse(lambda);
    expect_gradient([&](const Tensors& in) { return fused(in[0], in[1]); }, inputs);
  };
  check([](auto x, auto y) { return (x * y).sum(0); });
  check([](auto x, auto y) { return (x - y).square().mean(); });
  check([](auto x, auto y) { return (x * y).amax(1, true); });
}

TEST_CASE("a fused backward is one kernel for all the inputs") {
  const auto fused = fuse([](auto x, auto y) { return x * y * x; });
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  const Tensor y = tensor({3.0, 5.0}, {.requires_grad = true});
  const Tensor result = fused(x, y);
  const Tensor seed = tensor({1.0, 10.0});
  CHECK(count_launches([&] { result.backward(seed); }) == 1);
  expect_values(x.grad(), {6, 200});
  expect_values(y.grad(), {1, 40});
}

TEST_CASE("no gradient passes through detach, comparisons or integers in a fused function") {
  const auto fused =
      fuse([](auto x) { return x * x.detach() + (x > 0) + x.to(int32) + x.to(float64).to(float32); });
  const Tensor x = tensor({2.5, -3.0}, {.requires_grad = true});
  fused(x).sum().backward();
  expect_values(x.grad(), {3.5, -2.0});
}

TEST_CASE("overwriting an input of a fused function is caught by backward") {
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  const Tensor y = tensor({3.0, 5.0});
  const Tensor loss = fuse([](auto a, auto b) { return a * b * a; })(x, y).sum();
  y.zero_();
  CHECK_ERROR(loss.backward(), "fuse", "modified in place");
}

}  // namespace
}  // namespace kiln::test
