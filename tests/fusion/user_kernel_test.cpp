#include "support/testing.h"

namespace kiln::test {
namespace {

ElementwiseKernel squared_difference() {
  return ElementwiseKernel({.name = "squared_difference",
                            .inputs = {"x", "y"},
                            .outputs = {"z"},
                            .source = "z = (x - y) * (x - y);"});
}

TEST_CASE("an elementwise kernel from a snippet serves every shape class") {
  const ElementwiseKernel kernel = squared_difference();
  expect_values(kernel(tensor(3.0), 1), 4);
  expect_shape(kernel(zeros({0, 2}), tensor({1.0, 2.0})), {0, 2});
  expect_values(kernel(tensor({1.0, 4.0}), tensor({2.0, 1.0})), {1, 9});
  expect_values(kernel(tensor({{1.0, 2.0}, {3.0, 4.0}}).t(), tensor({1.0, 0.0})), {{0, 9}, {1, 16}});
  expect_equal(kernel(tensor({1, 4}, {.dtype = int32}), 2), tensor({1, 4}, {.dtype = int32}));
  expect_equal(kernel(tensor({1, 4}, {.dtype = float16}), 2), tensor({1, 4}, {.dtype = float16}));
}

TEST_CASE("a snippet has several outputs, a preamble and the maths functions") {
  const ElementwiseKernel kernel({.name = "polar",
                                  .inputs = {"x", "y"},
                                  .outputs = {"radius", "angle"},
                                  .source = "radius = sqrtf(square(x) + pow(y, 2));\nif (isnan(x)) "
                                            "return;\nangle = max(atan2(y, abs(x)), T(0))",
                                  .preamble = "KILN_INLINE T square(T v) { return v * v; }",
                                  .dtype = float32});
  const std::vector<Tensor> results = kernel.run({tensor({-3, 1}), tensor({4, -1})});
  expect_values(results[0], {5.0, 1.41421356});
  expect_values(results[1], {0.92729522, 0.0});
  CHECK_ERROR(kernel(1, 2), "polar", "2 outputs");
}

TEST_CASE("a compile error in a snippet shows the user's line") {
  const ElementwiseKernel kernel(
      {.name = "typo", .inputs = {"x"}, .outputs = {"y"}, .source = "T a = x;\ny = a + missing;"});
  CHECK_ERROR(kernel(ones({2})), "typo", "user-source:2 | y = a + missing;");
}

TEST_CASE("a kernel's names must be identifiers, so that they cannot carry code") {
  const auto make = [](const std::string& name, const std::vector<std::string>& inputs) {
    return ElementwiseKernel({.name = name, .inputs = inputs, .outputs = {"y"}, .source = "y = 1;"});
  };
  CHECK_ERROR(make("a b", {"x"}), "identifier", "a b");
  CHECK_ERROR(make("k", {"x) { evil("}), "identifier");
  CHECK_ERROR(make("k", {"y"}), "'y' names two");
  CHECK_ERROR(make("k", {}), "at least one input");
  CHECK_ERROR(CudaKernel("f();g", ""), "identifier");
  CHECK_ERROR(squared_difference()(1), "expected 2 inputs, got 1");
}

TEST_CASE("backward through a user's kernel is an error, not a missing gradient") {
  const Tensor x = tensor({1.0, 4.0}, {.requires_grad = true});
  const Tensor loss = (squared_difference()(x, x.detach()) + x).sum();
  CHECK_ERROR(loss.backward(), "squared_difference", "no derivative");
}

constexpr const char* reverse_source = R"(
extern "C" __global__ void __launch_bounds__(64) reverse(const float* __restrict__ in, float* out, float scale, int n) {
  extern __shared__ float staged[];
  const int first = blockIdx.y * n;
  if (threadIdx.x < n) staged[threadIdx.x] = in[first + threadIdx.x];
  __syncthreads();
  if (threadIdx.x < n) out[first + threadIdx.x] = scale * staged[n - 1 - threadIdx.x];
})";

TEST_CASE("a raw CUDA kernel runs on its own grid, and says so when its tensors are not on a GPU") {
  const CudaKernel kernel("reverse", reverse_source);
  const Tensor in = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}});
  const Tensor out = zeros({2, 3});
  const LaunchOptions options{.grid = {1, 2}, .block = 32, .shared_bytes = 12};
  CHECK_ERROR(kernel.launch({.block = {64, 32}}, {in, out, 2, 3}), "reverse", "1024");
  if (!on_cuda()) {
    CHECK_ERROR(kernel.launch(options, {in, out, 2, 3}), "reverse", "argument 0 is on cpu");
    return;
  }
  kernel.launch(options, {in, out, 2.0, 3});
  expect_values(out, {{6, 4, 2}, {12, 10, 8}});
  CHECK(count_launches([&] { kernel.launch({.grid = 0}, {in, out, 2.0, 3}); }) == 0);
  CHECK_ERROR(kernel.launch(options, {in.t(), out, 2.0, 3}), "reverse", "contiguous");
  CHECK_ERROR(kernel.launch(options, {in.to(float64), out, 2.0, 3}), "reverse", "dtype");
  CHECK_ERROR(kernel.launch(options, {in, out, 2.0}), "reverse", "too few arguments");
  CHECK_ERROR(CudaKernel("f", "__global__ void f(float* x) {\n  x[0] = oops;\n}").launch({}, {out}),
              "user-source:2 |   x[0] = oops;");
}

}  // namespace
}  // namespace kiln::test
