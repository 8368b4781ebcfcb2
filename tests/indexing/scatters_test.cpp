#include <algorithm>
#include <cmath>

#include "indexing/loops.h"

namespace kiln::test {

TEST_CASE("index_copy and index_fill write whole slices") {
  const Tensor a = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}}, {.dtype = float64});
  const Tensor source = tensor({{7.0, 8.0}, {9.0, 10.0}}, {.dtype = float64});
  const Tensor index = tensor({2, 0});
  Tensor result;
  CHECK(count_launches([&] { result = a.index_copy(1, index, source); }) == 2);
  expect_values(result, {{8, 2, 7}, {10, 5, 9}});
  expect_values(a.index_fill(1, tensor({-1, 0}), 0.5), {{0.5, 2.0, 0.5}, {0.5, 5.0, 0.5}});
  CHECK_ERROR(a.index_copy_(0, index, source), "index_copy_", "[2, 3]", "[2, 2]");
  CHECK_ERROR(a.index_copy(1, tensor({3, 0}), source), "index_copy", "out of range");
  expect_gradient([&](const Tensors& x) { return x[0].index_copy(1, index, x[1]); }, {a, source});
  expect_gradient(
      [](const Tensors& x) {
        return x[0].index_fill(1, tensor({1, 1}), x[1]);
      },
      {a, source[0][0]});
}

TEST_CASE("ATen's index and index_put take a missing tensor for a whole dimension") {
  const Tensor a = tensor({{{1, 2}, {3, 4}, {5, 6}}, {{7, 8}, {9, 10}, {11, 12}}});
  expect_values(index(a[0], {Tensor(), tensor({-1})}), {NestedList{2}, NestedList{4}, NestedList{6}});
  // Unlike an integer, a 0-dim tensor counts among the indices, whose dimensions then come first.
  expect_values(index(a, {tensor(1), Tensor(), tensor({1, 0})}), {{8, 10, 12}, {7, 9, 11}});
  CHECK(!index(a, {tensor(0)}).is_alias_of(a));
  expect_values(index_put(a[0], {Tensor(), tensor({1, 1})}, tensor(10), true), {{1, 22}, {3, 24}, {5, 26}});
  expect_values(index_put(a[0], {a[0] > 4}, tensor(0)), {{1, 2}, {3, 4}, {0, 0}});
  CHECK_ERROR(index(a[0], {Tensor(), Tensor(), tensor({0})}), "index", "too many");
}

TEST_CASE("take, take_along_dim and masked_scatter count in row-major order") {
  const Tensor a = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}}, {.dtype = float64});
  expect_values(a.t().take(tensor({1, -2})), {4, 3});
  expect_values(take_along_dim(a, tensor({2, 0}).view({1, 2}), 1), {{3, 1}, {6, 4}});
  expect_values(take_along_dim(a[0].view({1, 3}), tensor({2, 0}).view({2, 1}), 1).view(2), {3, 1});
  CHECK_ERROR(a.take(tensor({6, 0})), "take", "out of range");

  const Tensor mask = tensor({true, false, true});
  expect_values(a.masked_scatter(mask, -a), {{-1, 2, -2}, {-3, 5, -4}});
  CHECK_ERROR(a.masked_scatter_(mask, a[0]), "masked_scatter_", "4 elements", "only 3");
  expect_values(a, {{1, 2, 3}, {4, 5, 6}});
  expect_gradient([&](const Tensors& x) { return x[0].clone().masked_scatter_(mask, x[1]); }, {a, a});
}

TEST_CASE("scatter_reduce agrees with a plain loop in each mode") {
  Random random(471);
  // Many values meet in each of the first three places, and none in the last.
  const Array index = random_integers(random, {2, 12}, 0, 2);
  for (const DType dtype : {float64, int8}) {
    const Array input = random_integers(random, {2, 4}, -2, 2, dtype);
    const Array src = tabulate(index.shape, dtype, [&](const Dims&) { return random.pick({-2, -1, 1, 3}); });
    for (const std::string_view mode : {"sum", "prod", "mean", "amax", "amin"}) {
      for (const bool include_self : {true, false}) {
        const auto expected = [&](Dims at) {
          std::vector<Number> met;
          for (std::int64_t i = 0; i < 12; ++i) {
            if (index.at({at[0], i}) == static_cast<Number>(at[1])) met.push_back(src.at({at[0], i}));
          }
          if (include_self || met.empty()) met.push_back(input.at(at));
          if (mode == "amax") return *std::max_element(met.begin(), met.end());
          if (mode == "amin") return *std::min_element(met.begin(), met.end());
          Number total = mode == "prod" ? 1 : 0;
          for (const Number value : met) total = mode == "prod" ? total * value : total + value;
          if (mode == "mean") total /= static_cast<Number>(met.size());
          return stored_as(dtype, dtype == int8 ? std::floor(total) : total);
        };
        expect_array(scatter_reduce(make(input), 1, make(index), make(src), mode, {include_self}),
                     tabulate(input.shape, dtype, expected));
      }
    }
  }
  const Tensor a = zeros({2}, {.dtype = float64});
  const Tensor values = tensor({not_a_number, 1.0}, {.dtype = float64});
  expect_values(scatter_reduce(a, 0, tensor({0, 0}), values, "amax"), {not_a_number, 0.0});
  CHECK_ERROR(scatter_reduce(a, 0, tensor({0, 2}), values, "amax"), "scatter_reduce", "out of range");
  CHECK_ERROR(scatter_reduce_(a, 0, tensor({0, 0}), values, "median"), "scatter_reduce_", "'median'");
}

TEST_CASE("scatter_reduce has the right derivatives, also at zeros and ties") {
  const TensorOptions doubles{.dtype = float64};
  const Tensor index = tensor({0, 0, 1, 1, 2, 2});
  const Tensor a = tensor({1.5, -2.0, 0.0, 3.0}, doubles);
  const Tensor src = tensor({2.0, -3.0, 0.0, 4.0, 0.5, -1.0}, doubles);
  for (const std::string_view mode : {"prod", "mean", "amin"}) {
    for (const bool include_self : {true, false}) {
      expect_gradient(
          [&](const Tensors& x) {
            return scatter_reduce_(x[0].clone(), 0, index, x[1], mode, {include_self});
          },
          {a, src});
    }
  }
  // An element that takes no part takes no share, though it equals the result.
  const Tensor ties = zeros({2}, {.dtype = float64, .requires_grad = true});
  scatter_reduce(zeros({1}, doubles), 0, tensor({0, 0}), ties, "amin", {.include_self = false}).backward();
  expect_values(ties.grad(), {0.5, 0.5});
}

TEST_CASE("scatter_reduce's partial results may leave the dtype's range") {
  const Tensor index = tensor({0, 0, 0});
  expect_values(scatter_reduce(full({1}, 3e38), 0, index, full({3}, 3e38), "mean"), {3e38}, Tolerance{1e-6});
  expect_values(scatter_reduce(full({1}, 1e30), 0, index, tensor({1e30, 1e-30, 1e-30}), "prod"), {1.0},
                Tolerance{1e-6});
}

}  // namespace kiln::test
