// topk, cat and additions to slices, at the sizes where they take their own kernels.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("topk of long rows is the start of a stable sort") {
  Random random(1);
  const std::tuple<DType, std::int64_t, std::int64_t> cases[] = {
      {float32, 600, 1}, {float32, 9000, 50}, {float32, 4100, 20}, {float32, 70000, 700}, {int64, 5000, 40}};
  for (const auto& [dtype, length, k] : cases) {
    for (const bool largest : {true, false}) {
      const std::int64_t shown = length;
      INFO(shown);
      // Integers in this range tie often.
      Array x = random.array({length > 9000 ? 1 : 2, length}, dtype, {-30, 30});
      if (dtype == float32 && k > 1) {
        x.values[length - 1] = x.values[7] = not_a_number;
        x.values[300] = -inf;
      }
      Array expected{{x.shape[0], k}, int64, {}};
      for (std::int64_t row = 0; row < x.shape[0]; ++row) {
        std::vector<std::int64_t> order(length);
        std::iota(order.begin(), order.end(), 0);
        const Number* values = x.values.data() + row * length;
        const auto is_less = [](Number a, Number b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
        std::stable_sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
          return largest ? is_less(values[b], values[a]) : is_less(values[a], values[b]);
        });
        expected.values.insert(expected.values.end(), order.begin(), order.begin() + k);
      }
      expect_array(make(x).topk(k, 1, largest).indices, expected);
    }
  }
  expect_equal(ones({5000}).topk(30).indices, arange(30));
}

TEST_CASE("cat joins many tensors of any layout, size and dtype") {
  Random random(2);
  for (const DType dtype : {uint8, float16, float32, int64}) {
    std::vector<Tensor> parts;
    std::vector<Array> arrays;
    for (int i = 0; i < 45; ++i) {
      arrays.push_back(random.array({2, i == 3 ? 300 : random.integer(0, 4), 16}, dtype, {0, 100}));
      parts.push_back(dtype == float32 ? random.place(arrays.back()) : make(arrays.back()));
    }
    const Tensor joined = cat(parts, 1);
    std::int64_t start = 0;
    for (const Array& array : arrays) {
      expect_array(joined.narrow(1, start, array.shape[1]), array, exact);
      start += array.shape[1];
    }
  }
  expect_values(cat({tensor({1, 2}), tensor({0.5}), tensor({1.5}).expand({2}), tensor({2.5})}),
                {1, 2, 0.5, 1.5, 1.5, 2.5});
}

TEST_CASE("additions to a few slices of a half tensor are rounded once") {
  // bfloat16 cannot count beyond 256 in steps of one.
  const Tensor index = cat({full({400}, 7, {.dtype = int64}), tensor({999, 0})});
  const Tensor expected = zeros({1000, 3});
  expected[7].fill_(400);
  expected[999].fill_(1);
  expected[0].fill_(1);
  const Tensor rows = ones({402, 3}, {.dtype = bfloat16});

  const Tensor table = full({1000, 3}, 8.0, {.dtype = bfloat16});
  table.index_add_(0, index, rows, {.alpha = 2});
  expect_equal(table.to(float32), expected * 2 + 8);
  const Tensor columns = zeros({3, 2000}, {.dtype = bfloat16}).slice(1, 0, 2000, 2);
  expect_equal(columns.index_add_(1, index, rows.t()).t().to(float32), expected);
  CHECK_ERROR(table.index_add_(0, tensor({1000}), rows.narrow(0, 0, 1)), "index_add", "range");

  embedding(index.view({2, 201}), table.requires_grad_(), 999).backward(rows.view({2, 201, 3}));
  expected[999].zero_();
  expect_equal(table.grad().to(float32), expected);
}

}  // namespace
}  // namespace kiln::test
