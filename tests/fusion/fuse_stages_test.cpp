// Fused functions that go on after a reduction, or have more inputs than a kernel takes.

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// How many kernels, whatever the passes of each.
std::size_t count_kernels(const std::function<void()>& work) {
  const LaunchTrace trace;
  work();
  return trace.records().size();
}

TEST_CASE("the work after a fused reduction runs in the reduction's kernel") {
  const auto norm = fuse([](auto x, auto bias) { return sqrt(sum(x * x, -1)) + bias; });
  const Tensor x = tensor({{3.0, 4.0}, {5.0, 12.0}, {0.0, 0.0}});
  const Tensor bias = tensor({1.0, 2.0, 3.0});
  CHECK(count_kernels([&] { expect_values(norm(x, bias), {6, 15, 3}); }) == 1);
  expect_values(norm(zeros({3, 0}), bias), {1, 2, 3});
  expect_values(norm(ones({1, 90'000}), tensor({1.0})), {301});
  // This bias is larger than the totals.
  expect_values(norm(x, tensor({{0.0}, {10.0}})), {{5, 13, 0}, {15, 23, 10}});
}

TEST_CASE("reductions over the same dimensions share a kernel, which can also return a total") {
  const auto moments = fuse([](auto x, auto scale) {
    const auto average = x.mean(0);
    return std::tuple{average, ((x * x).mean(0) - average * average) * scale};
  });
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 8.0}});
  CHECK(count_kernels([&] { moments(x, 2.0); }) == 1);
  expect_values(moments(x, 2.0)[0], {2, 5});
  expect_values(moments(x, 2.0)[1], {2, 18});
}

TEST_CASE("a fused function uses its reductions' results on whole tensors") {
  const auto softmax_of = fuse([](auto x) {
    const auto powers = exp(x - x.amax(-1, true).detach());
    return powers / sum(powers, -1, true);
  });
  const Tensor x = tensor({{0.0, std::log(3.0)}, {1000.0, 1000.0}}, {.dtype = float64});
  CHECK(count_kernels([&] { softmax_of(x); }) == 3);
  expect_values(softmax_of(x), {{0.25, 0.75}, {0.5, 0.5}});
  Random random(1);
  expect_gradient([&](const Tensors& in) { return softmax_of(in[0]); }, {random.dense({3, 4}, float64)});
}

TEST_CASE("gradients pass through reductions in sequence") {
  const auto nested = fuse([](auto x) { return sqrt((x * x).sum(1)).amax() * 2; });
  Random random(2);
  expect_values(nested(tensor({{3.0, 4.0}, {1.0, 0.0}}, {.dtype = float64, .requires_grad = true})), 10);
  expect_gradient([&](const Tensors& in) { return nested(in[0]); }, {random.dense({3, 4}, float64)});
}

TEST_CASE("half-precision totals are not rounded between kernels") {
  // 300 * 300 + 400 * 400 is beyond float16.
  const Tensor x = tensor({{300.0, 400.0}}, {.dtype = float16});
  const Tensor length = fuse([](auto a) { return sqrt(sum(a * a, -1)); })(x);
  expect_dtype(length, float16);
  expect_values(length, {500}, exact);
  const Tensor shares = fuse([](auto a) { return a * a / sum(a * a, -1, true); })(x);
  expect_dtype(shares, float16);
  expect_values(shares, {{0.36, 0.64}});
}

TEST_CASE("a total promotes as a 0-dim tensor when it is one") {
  const auto scaled = fuse([](auto x, auto y) { return x.sum(0) * y; });
  expect_dtype(scaled(ones({2}, {.dtype = float64}), ones({3})), float32);
  expect_dtype(scaled(ones({2, 3}, {.dtype = float64}), ones({3})), float64);
}

/// The sum of input i times i + 1.
FusedFunction weighted_sum(int count) {
  return {count, [](const std::vector<Symbol>& in) {
            Symbol total = in[0];
            for (std::size_t i = 1; i < in.size(); ++i) total += in[i] * static_cast<int>(i + 1);
            return std::vector{total};
          }};
}

TEST_CASE("a fused function takes more tensors than one kernel does, with gradients") {
  constexpr int count = 33;
  const FusedFunction fused = weighted_sum(count);
  Tensors inputs;
  for (int i = 0; i < count; ++i) inputs.push_back(tensor({1.0, i + 1.0}));
  const std::vector<Operand> arguments(inputs.begin(), inputs.end());
  CHECK(count_kernels([&] { expect_values(fused(arguments)[0], {561, 12'529}, exact); }) == 2);

  for (int i = 0; i < count; ++i) inputs[i].requires_grad_(i < 9 || i == count - 1);
  fused(arguments)[0].backward(tensor({1.0, -1.0}));
  for (const int i : {0, 6, 7, 8, count - 1}) expect_values(inputs[i].grad(), {i + 1, -i - 1}, exact);
}

TEST_CASE("a fused function takes more numbers than one kernel does") {
  std::vector<Operand> arguments(max_fused_inputs, Operand(0.5));
  const Tensor x = tensor({0.5, 1.5}, {.dtype = float64});
  arguments.back() = x;
  expect_values(weighted_sum(max_fused_inputs)(arguments)[0], {1040, 1104}, exact);
  CHECK_ERROR(weighted_sum(max_fused_inputs + 1), "fuse", "1 to 64");
}

}  // namespace
}  // namespace kiln::test
