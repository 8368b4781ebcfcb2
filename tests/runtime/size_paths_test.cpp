// Operations that take another way at some sizes, against plain loops or against their general way.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// Positions in a row, in the order of a stable sort.
std::vector<Number> stable_order(const Array& array, std::int64_t row) {
  std::vector<Number> order(array.shape[1]);
  std::iota(order.begin(), order.end(), 0);
  const auto value = [&](Number column) { return array.at({row, static_cast<std::int64_t>(column)}); };
  std::stable_sort(order.begin(), order.end(), [&](Number a, Number b) { return value(a) < value(b); });
  return order;
}

TEST_CASE("tiny rows sort stably, and rows of any length give the median that a stable sort gives") {
  Random random(1);
  for (const DType dtype : {float32, int64}) {
    for (const std::int64_t length : {1, 2, 3, 4, 5, 47, 48, 301}) {
      Array array = random.array({6, length}, dtype, {-40, 40});
      // Ties in some rows, and the ends of the range in another.
      for (std::int64_t i = 0; i < 2 * length; ++i) array.values[i] = std::floor(array.values[i] / 16);
      array.values.back() = dtype == int64 ? Number(INT64_MAX) : Number(inf);
      array.values[5 * length] = dtype == int64 ? Number(INT64_MIN) : Number(-inf);
      Array orders{array.shape, int64, {}};
      Array middles{{6}, int64, {}};
      for (std::int64_t row = 0; row < 6; ++row) {
        const std::vector<Number> order = stable_order(array, row);
        orders.values.insert(orders.values.end(), order.begin(), order.end());
        middles.values.push_back(order[(length - 1) / 2]);
      }
      expect_array(make(array).argsort(), orders);
      expect_array(median(make(array), 1).indices, middles);
      expect_array(median(make(array).t(), 0).indices, middles);
    }
  }
}

TEST_CASE("many short rows are scanned each by itself") {
  Random random(2);
  for (const std::int64_t length : {1, 3, 7}) {
    const Array array = random.array({300, length}, int64, {-9, 9});
    Array expected = array;
    for (std::int64_t i = 0; i < 300 * length; ++i)
      expected.values[i] += i % length == 0 ? 0 : expected.values[i - 1];
    expect_array(make(array).cumsum(1), expected);
  }
}

TEST_CASE("a large image is padded as its single planes are") {
  const Tensor x = Random(3).dense({3, 7, 29, 31});
  for (const char* mode : {"reflect", "replicate", "circular"}) {
    const Tensor padded = pad(x, {1, 5, 3, 0}, mode);
    for (int image = 0; image < 3; ++image) expect_equal(padded[image], pad(x[image], {1, 5, 3, 0}, mode));
  }
}

TEST_CASE("max pooling gives the same values with and without their indices") {
  Array array = Random(4).array({2, 3, 9, 43});
  array.values[100] = not_a_number;
  std::fill_n(array.values.begin() + 400, 200, -inf);
  const Tensor x = make(array);
  for (const std::int64_t stride : {1, 2, 3}) {
    for (const std::int64_t kernel : {1, 2, 5}) {
      for (const std::int64_t dilation : {1, 2}) {
        const auto pooled = [&](auto pool) {
          return pool(x, Dims{2, kernel},
                      {.stride = {1, stride},
                       .padding = {1, kernel / 2},
                       .dilation = {1, dilation},
                       .ceil_mode = stride == 3});
        };
        expect_equal(pooled(nn::functional::max_pool2d),
                     pooled(nn::functional::max_pool2d_with_indices).values);
      }
    }
  }
}

TEST_CASE("bags of wide rows equal those of a weight whose rows are not dense") {
  Random random(5);
  Array weight = random.array({10, on_cuda() ? 20 : 600});
  weight.values[7] = not_a_number;
  const Tensor dense = make(weight);
  const Tensor transposed = make(weight, {{1, 10}});
  const Tensor members = tensor({3, 0, 9, 9, 2, 2, 0, 5});
  for (const char* mode : {"sum", "mean", "max"}) {
    const auto bags = [&](const Tensor& of, const Tensor& offsets) {
      return nn::functional::embedding_bag(members, of, {.offsets = offsets, .mode = mode, .padding_idx = 2});
    };
    const Tensor offsets = tensor({0, 4, 4, 5});
    expect_equal(bags(dense, offsets), bags(transposed, offsets));
    CHECK_ERROR(bags(dense, tensor({0, 9})), "embedding_bag", "out of range");
  }
}

TEST_CASE("a channels-last group norm keeps its digits far from zero") {
  const Tensor x = Random(6).dense({2, 12, 5, 7}) + 1000;
  const Tensor expected = nn::functional::group_norm(x.to(float64), 3).to(float32);
  expect_close(nn::functional::group_norm(x.contiguous(channels_last), 3), expected, Tolerance{1e-6, 1e-6});
}

TEST_CASE("large tensors are equal only if they are so beyond their first elements") {
  const Tensor x = zeros({2, 1 << 16});
  CHECK(x.equal(x.clone()));
  for (const std::int64_t row : {0, 1}) {
    const Tensor y = x.clone();
    y[row][0].fill_(1);
    CHECK(!x.equal(y));
  }
}

}  // namespace
}  // namespace kiln::test
