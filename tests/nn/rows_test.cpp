// softmax, log_softmax, layer_norm and normalize.

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

using Row = std::vector<Number>;

/// Applies `change` to each row along a dimension.
Array by_rows(Array array, int dim, const std::function<void(Row&)>& change) {
  const std::int64_t length = array.shape[dim];
  const std::int64_t inner = row_major(array.shape).strides[dim];
  for (std::int64_t row = 0; row < count_of(array.shape) / length; ++row) {
    Number* first = array.values.data() + row / inner * inner * length + row % inner;
    Row values;
    for (std::int64_t i = 0; i < length; ++i) values.push_back(first[i * inner]);
    change(values);
    for (std::int64_t i = 0; i < length; ++i) first[i * inner] = values[i];
  }
  return array;
}

void plain_softmax(Row& row) {
  Number sum = 0;
  for (Number& value : row) sum += value = std::exp(value);
  for (Number& value : row) value /= sum;
}

void plain_log_softmax(Row& row) {
  plain_softmax(row);
  for (Number& value : row) value = std::log(value);
}

void plain_layer_norm(Row& row) {
  Number mean = 0;
  Number variance = 0;
  for (const Number value : row) mean += value / row.size();
  for (const Number value : row) variance += (value - mean) * (value - mean) / row.size();
  for (Number& value : row) value = (value - mean) / std::sqrt(variance + 1e-5);
}

/// They reach short, long and very long rows, along the fastest axis and across it.
const std::pair<Dims, int> row_shapes[] = {{{300, 3}, 1},    {{5, 31}, 1},   {{3, 77}, 1},
                                           {{2, 600}, 1},    {{2, 4500}, 1}, {{7, 1}, 1},
                                           {{2, 5, 270}, 1}, {{700, 3}, 0},  {{150, 40}, 0}};

TEST_CASE("softmax and log_softmax agree with plain loops along any dimension") {
  Random random(1);
  for (const auto& each : row_shapes) {
    INFO(each.first);
    const Array x = random.array(each.first);
    expect_array(softmax(make(x), each.second), by_rows(x, each.second, plain_softmax), Tolerance{3e-6, 0});
    expect_array(log_softmax(make(x), each.second), by_rows(x, each.second, plain_log_softmax),
                 Tolerance{1e-6, 1e-6});
  }
}

TEST_CASE("softmax's gradient is right for rows of every length") {
  Random random(2);
  for (const auto& each : row_shapes) {
    INFO(each.first);
    const Tensor x = random.dense(each.first).requires_grad_();
    const Tensor grad = random.dense(each.first);
    const Tensor y = x.softmax(each.second);
    y.backward(grad);
    expect_close(x.grad(), (y * (grad - (grad * y).sum(each.second, true))).detach(), Tolerance{1e-5, 1e-6});
  }
}

TEST_CASE("softmax takes any layout and float dtype, and converts when asked") {
  Random random(3);
  for (const DType dtype : {float16, bfloat16, float64}) {
    const Array x = random.array({3, 40}, dtype);
    expect_array(make(x, {{1, 3}}).softmax(-1), by_rows(x, 1, plain_softmax));
  }
  expect_values(tensor({0, 0}).softmax(0, float64), {0.5, 0.5});
  CHECK_ERROR(tensor({0, 0}).softmax(0), "softmax", "int64");
  CHECK_ERROR(empty({0}).log_softmax(1), "log_softmax", "1");
}

TEST_CASE("softmax handles huge, infinite, 0-dim and empty inputs as PyTorch does") {
  expect_values(tensor({1e30, 1e30, -inf}).softmax(0), {0.5, 0.5, 0});
  expect_values(tensor({1e30, 1e30}).log_softmax(0), {-std::log(2.0), -std::log(2.0)});
  expect_values(tensor({{-inf, -inf}, {inf, 0.0}, {not_a_number, 1.0}}).softmax(1).isnan().all(), true);
  expect_values(tensor(3.0).softmax(0), 1);
  expect_values(tensor(3.0).log_softmax(-1), 0);
  for (const Dims& shape : {Dims{0, 3}, Dims{3, 0}, Dims{2, 3, 0}}) {
    const Tensor x = empty(shape);
    CHECK(count_launches([&] { expect_shape(x.softmax(1), shape); }) == 0);
  }
}

TEST_CASE("layer_norm agrees with plain loops, also far from zero") {
  Random random(4);
  for (const auto& each : row_shapes) {
    if (each.first.size() != 2) continue;
    INFO(each.first);
    const Array x = random.array(each.first, float32, {998, 1002});
    const Array weight = random.array({each.first[1]});
    const Array bias = random.array({each.first[1]});
    const Array expected = by_rows(x, 1, [&](Row& row) {
      plain_layer_norm(row);
      for (std::size_t i = 0; i < row.size(); ++i) row[i] = row[i] * weight.values[i] + bias.values[i];
    });
    expect_array(layer_norm(make(x), weight.shape, make(weight), make(bias)), expected,
                 Tolerance{1e-3, 2e-3});
    const Array near = random.array(each.first);
    expect_array(layer_norm(make(near), weight.shape), by_rows(near, 1, plain_layer_norm),
                 Tolerance{1e-5, 1e-5});
  }
}

TEST_CASE("layer_norm takes float32 parameters for a half input, and refuses what does not fit") {
  const Tensor x = tensor({{1.0, 3.0}}, {.dtype = float16});
  expect_close(layer_norm(x, 2, full({2}, 2.0)), tensor({{-2.0, 2.0}}, {.dtype = float16}));
  expect_shape(layer_norm(empty({0, 2}), 2), {0, 2});
  CHECK_ERROR(layer_norm(x, 3), "layer_norm", "[1, 2]", "[3]");
  CHECK_ERROR(layer_norm(x, {}), "layer_norm", "normalized_shape");
  CHECK_ERROR(layer_norm(x, 2, ones({1})), "layer_norm", "weight", "[1]");
  CHECK_ERROR(layer_norm(x, 2, {}, ones({2}, {.dtype = float64})), "layer_norm", "bias", "float64");
}

TEST_CASE("normalize gives unit vectors and leaves zeros") {
  expect_values(normalize(tensor({{3.0, 4.0}, {0.0, 0.0}})), {{0.6, 0.8}, {0, 0}});
  expect_values(normalize(tensor({1.0, -3.0}), 1, 0), {0.25, -0.75});
  CHECK_ERROR(normalize(ones({2})), "normalize", "1");
}

TEST_CASE("the derivatives of row operations agree with finite differences") {
  Random random(5);
  const auto operand = [&](const Dims& shape) { return random.dense(shape, float64, {-2, 2}); };
  for (const int dim : {0, 1}) {
    expect_gradient([&](const Tensors& x) { return softmax(x[0], dim); }, {operand({3, 4})});
    expect_gradient([&](const Tensors& x) { return log_softmax(x[0], dim); }, {operand({2, 35})});
  }
  for (const Dims& shape : {Dims{2, 3}, Dims{2, 2, 3}, Dims{0, 2, 3}}) {
    expect_gradient(
        [](const Tensors& x) {
          return layer_norm(x[0], {2, 3}, x[1], x[2]);
        },
        {operand(shape), operand({2, 3}), operand({2, 3})});
  }
  expect_gradient([](const Tensors& x) { return layer_norm(x[0], 35, x[1]); },
                  {operand({35, 2}).t(), operand({35})});
  expect_gradient([](const Tensors& x) { return layer_norm(x[0], 3, {}, x[1]); },
                  {operand({2, 3}), operand({3})});
  expect_gradient([](const Tensors& x) { return normalize(x[0]); }, {operand({2, 3})});
}

}  // namespace
}  // namespace kiln::test
