#include <cmath>
#include <thread>

#include "support/testing.h"

namespace kiln::test {
namespace {

const auto gelu_formula = [](auto x) {
  return 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * pow(x, 3))));
};

TEST_CASE("a fused function is one kernel in every shape class") {
  const auto fused = fuse(gelu_formula);
  Random random(1);
  const std::pair<Tensor, ShapeClass> cases[] = {
      {random.dense({}), ShapeClass::scalar},
      {random.dense({0, 3}), ShapeClass::empty},
      {random.dense({5, 67}), ShapeClass::contiguous},
      {random.dense({9, 14}).narrow(1, 1, 11), ShapeClass::strided}};
  for (const auto& each : cases) {
    Array expected = read(each.first);
    for (Number& x : expected.values)
      x = 0.5 * x * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
    const LaunchTrace trace;
    expect_array(fused(each.first), expected, Tolerance{1e-5, 1e-6});
    REQUIRE(trace.records().size() == 1);
    CHECK(trace.records()[0].shape_class == each.second);
    CHECK(trace.records()[0].launched == (each.second != ShapeClass::empty));
  }
}

TEST_CASE("a fused function has several inputs and outputs, which broadcast") {
  const auto fused = fuse([](auto a, auto b, auto c) { return std::tuple{a * b + c, where(a > b, a, c)}; });
  const Tensor a = tensor({{1, 2, 3}, {4, 5, 6}});
  const Tensor b = tensor({2, 2, 5});
  const Tensor c = tensor({{10}, {20}});
  CHECK(count_launches([&] { fused(a, b, c); }) == 1);
  const auto results = fused(a, b, c);
  expect_values(results[0], {{12, 14, 25}, {28, 30, 50}});
  expect_values(results[1], {{10, 10, 10}, {4, 5, 6}});
}

TEST_CASE("each fused result has the shape of the inputs that it uses") {
  const auto fused = fuse([](auto a, auto b, auto /*unused*/) {
    return std::tuple{a + b, b * 2, (b * 2).sum()};
  });
  const auto results = fused(tensor({{1, 2}, {3, 4}}), tensor({10, 20}), zeros({7}));
  expect_values(results[0], {{11, 22}, {13, 24}});
  expect_values(results[1], {20, 40});
  expect_values(results[2], 60);
}

TEST_CASE("a fused function promotes as the eager operations do") {
  const auto fused = fuse([](auto a, auto b) { return std::tuple{a + b, a / b, a < b, a * 2.5}; });
  const auto check = [&](const Tensor& a, const Operand& b, DType sum, DType quotient, DType scaled) {
    auto results = fused(a, b);
    expect_dtype(results[0], sum);
    expect_dtype(results[1], quotient);
    expect_dtype(results[2], bool_);
    expect_dtype(results[3], scaled);
    return results;
  };
  const Tensor bytes = tensor({100, 2}, {.dtype = int8});
  expect_values(check(bytes, tensor(100), int8, float32, float32)[0], {-56, 102});
  expect_values(check(bytes, tensor({100, 100}), int64, float32, float32)[0], {200, 102});
  expect_values(check(bytes, 0.5, float32, float32, float32)[1], {200, 4});
  const Tensor halves = tensor({1.0, 3.0}, {.dtype = float16});
  expect_values(check(halves, tensor(2.0, {.dtype = float64}), float16, float16, float16)[2], {true, false});
}

TEST_CASE("the activations are spelt in a fused function as they are outside") {
  namespace F = nn::functional;
  const auto activations = [](auto x) {
    return F::gelu(x) + gelu(x, {.approximate = "tanh"}) + F::silu(x) + F::relu(x) + leaky_relu(x, 0.5);
  };
  expect_values(fuse(activations)(tensor({-1.0, 2.0})), {-1.0864047, 9.6706916}, Tolerance{1e-5, 0});
}

TEST_CASE("a number passed to a fused function is a launch argument") {
  const auto step = fuse([](auto x, auto rate) { return x - x * (1 - rate); });
  const Tensor x = tensor({2.0, 4.0});
  step(x, 0.5);
  const LaunchTrace trace;
  expect_values(step(x, 0.25), {0.5, 1.0});
  expect_values(step(x, 0.75), {1.5, 3.0});
  for (const LaunchRecord& record : trace.records()) CHECK(record.origin == KernelOrigin::memory);
}

TEST_CASE("arithmetic on numbers alone keeps double precision") {
  const auto fused = fuse([](auto x, auto a) { return x * ((a + 1) - 1); });
  expect_values(fused(tensor({1.0, 2.0}), 0x1p-40), {0x1p-40, 0x1p-39}, exact);
}

TEST_CASE("a captured number is a constant, and a captured tensor is read at each call") {
  double scale = 2;
  const Tensor offset = tensor({1.0, 1.0});
  const auto fused = fuse([&](auto x) { return x * scale + offset; });
  scale = 100;
  offset.fill_(5);
  expect_values(fused(tensor({1.0, 2.0})), {7, 9});
}

TEST_CASE("a fused function can close with reductions") {
  const auto fused = fuse([](auto a, auto b) {
    const auto gap = a - b;
    return std::tuple{gap.square().sum(1), gap.mean(1), gap.amax(1), gap.amin(1), (gap > 0).sum(1)};
  });
  const Tensor a = tensor({{1.0, 2.0, 6.0}, {0.0, -3.0, 0.0}});
  CHECK(count_launches([&] { fused(a, 1); }) == 1);
  const auto results = fused(a, 1);
  expect_values(results[0], {26, 18});
  expect_values(results[1], {2, -2});
  expect_values(results[2], {5, -1});
  expect_values(results[3], {0, -4});
  expect_equal(results[4], tensor({2, 0}));
  CHECK_ERROR(fused(zeros({2, 0}), 1), "fuse", "empty");
}

TEST_CASE("a fused sum is right when empty, 0-dim and long") {
  const auto fused = fuse([](auto x) { return (x * 2).sum(); });
  expect_values(fused(zeros({0, 4})), 0);
  expect_values(fused(tensor(1.5)), 3);
  expect_values(fused(ones({100001})), 200002, exact);
}

TEST_CASE("fuse refuses what it cannot trace or call") {
  CHECK_ERROR(fuse([](auto x) { return Symbol::apply("sort", {x}); }), "fuse", "sort");
  const auto deep = [](Symbol x) {
    for (int i = 0; i < 100000; ++i) x += 1;
    return x;
  };
  CHECK_ERROR(fuse(deep), "fuse", "deep");
  const auto fused = fuse([](auto a, auto b) { return a & b; });
  CHECK_ERROR(fused(ones({2}), 1), "bitwise_and", "float32");
  CHECK_ERROR(fused(tensor({1, 2}), tensor({1, 2, 3})), "fuse", "[2]", "[3]");
  CHECK_ERROR(fuse([](auto a, auto b) { return a % b; })(tensor({1, 2}), 0), "fuse", "division by zero");
}

TEST_CASE("threads share a fused function") {
  const auto fused = fuse([](auto x, auto n) { return x * n + 1; });
  const Tensor x = tensor({1.0, 2.0});
  std::vector<std::vector<float>> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  synchronize();
  for (int i = 0; i < 4; ++i) threads.emplace_back([&, i] { results[i] = fused(x, i).to_vector<float>(); });
  for (std::thread& thread : threads) thread.join();
  for (int i = 0; i < 4; ++i) CHECK(results[i] == std::vector<float>{i + 1.0F, 2 * i + 1.0F});
}

}  // namespace
}  // namespace kiln::test
