#include "support/testing.h"

namespace kiln::test {
namespace {

const auto product_and_sum = [](auto a, auto b) { return a * b + a; };

TEST_CASE("a fused function writes into one of its inputs with one kernel and no memory") {
  const auto fused = fuse(product_and_sum);
  const Tensor x = tensor({1.0, 2.0});
  const Tensor y = tensor({3.0, 5.0});
  reset_peak_memory_stats();
  const std::int64_t before = memory_stats().allocated_bytes;
  CHECK(count_launches([&] { CHECK(fused.into(x, x, y).is_same(x)); }) == 1);
  CHECK(memory_stats().peak_allocated_bytes == before);
  expect_values(x, {4, 12});

  const Tensor wide = zeros({2, 2}, {.dtype = float64});
  fused.into(wide.select(1, 1), x, y);
  expect_values(wide, {{0, 16}, {0, 72}});
}

TEST_CASE("each result of a fused function sees its inputs from before the writes") {
  const auto swapped = fuse([](auto a, auto b) { return std::tuple{b, a}; });
  const Tensor x = tensor({1.0, 2.0});
  const Tensor y = tensor({3.0, 5.0});
  swapped.into({x, y}, x, y);
  expect_values(x, {3, 5});
  expect_values(y, {1, 2});

  const auto times = fuse([](auto matrix, auto vector) { return (matrix * vector).sum(1); });
  const Tensor matrix = tensor({{0.0, 1.0}, {1.0, 0.0}});
  times.into(x, matrix, x);
  expect_values(x, {5, 3});
  const Tensor grid = zeros({2, 2});
  CHECK(count_launches([&] { times.into(grid.select(1, 0), matrix, x); }) == 1);
  expect_values(grid, {{3, 0}, {5, 0}});
}

TEST_CASE("a fused function refuses a destination that an in-place operation would") {
  const auto fused = fuse(product_and_sum);
  const Tensor x = tensor({1.0, 2.0, 3.0});
  const Tensor head = x.narrow(0, 0, 2);
  CHECK_ERROR(fused.into(x.narrow(0, 1, 2), head, head), "fuse", "overlaps");
  CHECK_ERROR(fused.into(zeros({1}).expand({3}), x, x), "fuse", "overlap");
  CHECK_ERROR(fused.into(zeros({2, 3}), x, x), "fuse", "[3]", "[2, 3]");
  CHECK_ERROR(fused.into(zeros({3}, {.dtype = int32}), x, x), "fuse", "int32");
  CHECK_ERROR(fused.into(zeros({3}, {.requires_grad = true}), x, x), "fuse", "leaf");
  CHECK_ERROR(fused.into(Tensor(), x, x), "fuse");

  const auto swapped = fuse([](auto a, auto b) { return std::tuple{b, a}; });
  const Tensor first = zeros({3});
  CHECK_ERROR(swapped.into({first, first}, x, x), "fuse", "destinations 0 and 1");
  CHECK_ERROR(swapped.into({first, zeros({4})}, x, x), "fuse", "result 1");
  expect_values(first, {0, 0, 0});
  expect_values(x, {1, 2, 3});
}

TEST_CASE("gradients follow a fused function into its destination") {
  const auto fused = fuse(product_and_sum);
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  const Tensor y = tensor({3.0, 5.0}, {.requires_grad = true});
  const Tensor state = x.clone();
  fused.into(state, state, y);
  state.sum().backward();
  expect_values(x.grad(), {4, 6});
  expect_values(y.grad(), {1, 2});

  const Tensor saved = tensor({1.0, 1.0});
  const Tensor loss = (x * saved).sum();
  fused.into(saved, saved, saved);
  CHECK_ERROR(loss.backward(), "modified in place");
}

}  // namespace
}  // namespace kiln::test
