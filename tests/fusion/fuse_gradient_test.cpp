#include <cmath>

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

TEST_CASE("forces from a fused potential take memory in proportion to the bodies, not the pairs") {
  const auto potential = fuse([](auto xi, auto yi, auto xj, auto yj) {
    return rsqrt((xi - xj).square() + (yi - yj).square() + 0.25).sum();
  });
  constexpr std::int64_t bodies = 256;
  Random random(4);
  const Tensor x = random.dense({bodies}, float32, {-2, 2}).requires_grad_();
  const Tensor y = random.dense({bodies}, float32, {-2, 2}).requires_grad_();
  reset_peak_memory_stats();
  const std::int64_t before = memory_stats().allocated_bytes;
  potential(x.unsqueeze(1), y.unsqueeze(1), x, y).backward();
  CHECK(memory_stats().peak_allocated_bytes - before < bodies * bodies * element_size(float32) / 4);

  const Array xs = read(x);
  const Array ys = read(y);
  Array expected = xs;
  for (std::int64_t i = 0; i < bodies; ++i) {
    expected.values[i] = 0;
    for (std::int64_t j = 0; j < bodies; ++j) {
      const Number across = xs.values[i] - xs.values[j];
      const Number down = ys.values[i] - ys.values[j];
      expected.values[i] -= 2 * across / std::pow(across * across + down * down + 0.25, 1.5);
    }
  }
  expect_array(x.grad(), expected, Tolerance{1e-4, 1e-3});
}

TEST_CASE(
    "a broadcast input's gradient is right when there is no element, and when only one result is used") {
  const auto fused = fuse([](auto x, auto y) { return std::tuple{x * y, x.neg()}; });
  for (const std::int64_t rows : {0, 2}) {
    const Tensor x = ones({rows, 2}, {.requires_grad = true});
    const Tensor y = tensor({3.0, 5.0}, {.requires_grad = true});
    fused(x, y)[0].sum().backward();
    expect_values(y.grad(), {rows, rows});
    expect_equal(x.grad(), y.detach().expand({rows, 2}));
  }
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
