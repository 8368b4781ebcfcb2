// Pooling along one and three axes, and adaptive maxima.

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

struct PooledByLoop {
  Array maxima;
  Array indices;
  Array means;
};

/// `covers(axis, window, pixel)` says which pixels a window has.
PooledByLoop pooled_by_loop(const Array& input, const Dims& shape,
                            const std::function<bool(int, std::int64_t, std::int64_t)>& covers) {
  PooledByLoop pooled{{shape, input.dtype, {}}, {shape, int64, {}}, {shape, input.dtype, {}}};
  const Dims pixels(std::span(input.shape.begin() + 2, input.shape.end()));
  Dims at = Dims::filled(shape.size(), 0);
  for (std::int64_t i = 0; i < count_of(shape); ++i, advance(at, shape)) {
    Number greatest = -inf;
    Number place = 0;
    Number sum = 0;
    int count = 0;
    Dims pixel = Dims::filled(pixels.size(), 0);
    for (std::int64_t j = 0; j < count_of(pixels); ++j, advance(pixel, pixels)) {
      bool is_covered = true;
      for (int d = 0; d < pixels.size(); ++d) is_covered = is_covered && covers(d, at[2 + d], pixel[d]);
      if (!is_covered) continue;
      const Number value = input.values[(at[0] * shape[1] + at[1]) * count_of(pixels) + j];
      if (value > greatest) place = j;
      greatest = std::max(greatest, value);
      sum += value;
      ++count;
    }
    pooled.maxima.values.push_back(greatest);
    pooled.indices.values.push_back(place);
    pooled.means.values.push_back(sum / count);
  }
  return pooled;
}

void expect_maxima_and_means(const PooledByLoop& expected, const ValuesIndices& maxima, const Tensor& means) {
  expect_array(maxima.values, expected.maxima, exact);
  expect_array(maxima.indices, expected.indices, exact);
  expect_array(means, expected.means, Tolerance{1e-12, 1e-12});
}

TEST_CASE("pooling along one and three axes matches a loop, with the first of equal maxima") {
  Random random(8);
  for (const Dims& shape : {Dims{2, 3, 7}, Dims{2, 9, 4, 5, 3}}) {
    Array input = random.array(shape, float64);
    for (Number& value : input.values) value = std::round(value);
    const bool is_volume = shape.size() == 5;
    for (const Tensor& x : {make(input), make(input).movedim(1, -1).contiguous().movedim(-1, 1)}) {
      const auto sliding = [](int, std::int64_t window, std::int64_t pixel) {
        return std::abs(pixel - 2 * window) <= 1;
      };
      expect_maxima_and_means(
          pooled_by_loop(input, is_volume ? Dims{2, 9, 2, 3, 2} : Dims{2, 3, 4}, sliding),
          (is_volume ? max_pool3d_with_indices : max_pool1d_with_indices)(x, 3, {.stride = 2, .padding = 1}),
          (is_volume ? avg_pool3d : avg_pool1d)(x, 3,
                                                {.stride = 2, .padding = 1, .count_include_pad = false}));
      for (const Dims& size : {is_volume ? Dims{3, 2, 4} : Dims{3}, Dims::filled(shape.size() - 2, 1)}) {
        const auto adaptive = [&](int d, std::int64_t window, std::int64_t pixel) {
          return (pixel + 1) * size[d] > window * shape[2 + d] &&
                 pixel * size[d] < (window + 1) * shape[2 + d];
        };
        Dims pooled{shape[0], shape[1]};
        for (const std::int64_t windows : size) pooled.push_back(windows);
        expect_maxima_and_means(
            pooled_by_loop(input, pooled, adaptive),
            (is_volume ? adaptive_max_pool3d_with_indices : adaptive_max_pool1d_with_indices)(x, size),
            (is_volume ? adaptive_avg_pool3d : adaptive_avg_pool1d)(x, size));
      }
    }
  }
}

TEST_CASE("a long window's mean keeps its digits") {
  expect_values(adaptive_avg_pool1d(full({1, 100000}, 1000.1), 2), {{1000.1, 1000.1}}, Tolerance{2e-5});
}

TEST_CASE("the gradients of pooled volumes match finite differences") {
  Random random(9);
  const Tensor x = random.dense({1, 3, 4, 3}, float64);
  expect_gradient(
      [](const Tensors& in) {
        return max_pool3d(in[0], 2, {.stride = 1, .dilation = {2, 1, 1}});
      },
      {x});
  expect_gradient(
      [](const Tensors& in) {
        return avg_pool3d(in[0], 2, {.stride = {1, 3, 2}, .padding = 1, .count_include_pad = false});
      },
      {x});
  expect_gradient([](const Tensors& in) { return adaptive_max_pool3d(in[0], {2, 3, 4}); }, {x});
  expect_gradient([](const Tensors& in) { return adaptive_avg_pool3d(in[0], {2, 3, 4}); }, {x});
  CHECK_ERROR(max_pool3d(x[0], 2), "max_pool3d", "[3, 4, 3]");
  CHECK_ERROR(avg_pool1d(x[0], {2, 2}), "avg_pool1d", "kernel_size");
  CHECK_ERROR(adaptive_max_pool2d(x, -1), "adaptive_max_pool2d", "-1");
}

}  // namespace
}  // namespace kiln::test
