// The scans other than cumsum. The shapes lie on both sides of those at which a line is cut into chunks.

#include <cmath>

#include "indexing/loops.h"

namespace kiln::test {
namespace {

/// Each is scanned along dimension 1.
const Dims scan_shapes[] = {{0, 3}, {3, 1}, {5, 200}, {1, 17000}, {3, 7, 20}, {1, 700, 3}};

/// The flat positions of each line along dimension 1.
std::vector<std::vector<std::size_t>> lines_of(const Dims& shape) {
  Dims starts = shape;
  starts[1] = 1;
  std::vector<std::vector<std::size_t>> lines;
  for_each_position(starts, [&](Dims position) {
    lines.emplace_back();
    for (; position[1] < shape[1]; ++position[1]) lines.back().push_back(flat_position(position, shape));
  });
  return lines;
}

TEST_CASE("cumprod and its gradient agree with plain loops") {
  Random random(431);
  for (const Dims& shape : scan_shapes) {
    CAPTURE(shape);
    const Array x = random.array(shape, float32, {0.99, 1.01});
    const Array grad = random.array(shape, float32, {0.5, 1});
    Array products = x;
    Array expected = x;
    for (const auto& line : lines_of(shape)) {
      Number product = 1;
      for (const std::size_t at : line) products.values[at] = product *= x.values[at];
      Number later = 0;
      for (auto at = line.rbegin(); at != line.rend(); ++at)
        expected.values[*at] = (later += grad.values[*at] * products.values[*at]) / x.values[*at];
    }
    const Tensor input = make(x).requires_grad_();
    const Tensor result = input.cumprod(1);
    expect_array(result, products, Tolerance{2e-7});
    result.backward(make(grad));
    expect_array(input.grad(), expected, Tolerance{2e-7});
  }
}

TEST_CASE("cumprod_ has a gradient at the first zero of a line, and none after it") {
  const Tensor x = tensor({2.0, 0.0, 3.0, 0.0, 5.0}).requires_grad_();
  x.clone().cumprod_(0).backward(ones({5}));
  expect_values(x.grad(), {1, 8, 0, 0, 0});
}

TEST_CASE("logcumsumexp and its gradient agree with plain loops, also far from zero") {
  Random random(432);
  for (const Dims& shape : scan_shapes) {
    CAPTURE(shape);
    const Array x = random.array(shape, float32, {995, 1005});
    const Array grad = random.array(shape, float32, {0.5, 1});
    Array logs = x;
    Array expected = x;
    for (const auto& line : lines_of(shape)) {
      Number sum = 0;
      for (const std::size_t at : line)
        logs.values[at] = 1000 + std::log(sum += std::exp(x.values[at] - 1000));
      Number later = 0;
      for (auto at = line.rbegin(); at != line.rend(); ++at) {
        later += grad.values[*at] * std::exp(1000 - logs.values[*at]);
        expected.values[*at] = later * std::exp(x.values[*at] - 1000);
      }
    }
    const Tensor input = make(x).requires_grad_();
    const Tensor result = input.logcumsumexp(1);
    expect_array(result, logs, Tolerance{2e-7});
    result.backward(make(grad));
    expect_array(input.grad(), expected, Tolerance{2e-7});
  }
  expect_values(tensor({-inf, -inf, 1.0, inf, inf, not_a_number, 2.0}).logcumsumexp(0),
                {-inf, -inf, 1, inf, inf, not_a_number, not_a_number});
  CHECK_ERROR(tensor({1, 2}).logcumsumexp(0), "logcumsumexp", "int64");
}

TEST_CASE("cummax takes the last of equals, and NaN beats every number") {
  Random random(433);
  for (const Dims& shape : scan_shapes) {
    CAPTURE(shape);
    const Array x = random_integers(random, shape, 0, 300, float32);
    Array values = x;
    Array indices{shape, int64, x.values};
    for (const auto& line : lines_of(shape)) {
      std::size_t best = 0;
      for (std::size_t i = 0; i < line.size(); ++i) {
        if (x.values[line[i]] >= x.values[line[best]]) best = i;
        values.values[line[i]] = x.values[line[best]];
        indices.values[line[i]] = best;
      }
    }
    const ValuesIndices result = make(x).cummax(1);
    expect_array(result.values, values, exact);
    expect_array(result.indices, indices);
  }
  expect_values(tensor({-inf, -inf, not_a_number, 3.0, not_a_number, 0.0}).cummax(0).indices,
                {0, 1, 2, 2, 4, 4});
  expect_values(tensor({2.0, 3.0, 2.0, -1.0, 0.0}).cummin(0).indices, {0, 0, 2, 3, 3});
}

TEST_CASE("diff subtracts neighbours as often as it is asked to") {
  const Tensor x = tensor({1.0, 4.0, 9.0, 16.0});
  expect_values(diff(x), {3, 5, 7});
  expect_values(diff(x, 2, 0, zeros({1})), {2, 2, 2});
  expect_shape(diff(x, INT64_MAX), {0});
  expect_values(diff(tensor({true, false, false})), {true, false});
  CHECK_ERROR(diff(x, -1), "diff", "-1");
  CHECK_ERROR(diff(x, 1, 0, zeros({1, 1})), "diff", "prepend", "[1, 1]");
  CHECK_ERROR(diff(tensor(1.0)), "diff", "0-dim");
}

}  // namespace
}  // namespace kiln::test
