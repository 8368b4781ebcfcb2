#include <array>
#include <cmath>
#include <span>

#include "support/testing.h"

namespace kiln::test {
namespace {

struct Problem {
  Dims input;
  Dims weight;
  Dims stride{1, 1};
  Dims padding{0, 0};
  Dims dilation{1, 1};
  std::int64_t groups = 1;

  std::int64_t output_size(int axis) const {
    return (input[2 + axis] + 2 * padding[axis] - dilation[axis] * (weight[2 + axis] - 1) - 1) /
               stride[axis] +
           1;
  }
  Dims output() const { return {input[0], weight[0], output_size(0), output_size(1)}; }
};

/// Small whole numbers, whose sums are exact in any order.
Array whole_numbers(Random& random, const Dims& shape, DType dtype) {
  Array array{shape, dtype, std::vector<Number>(count_of(shape))};
  for (Number& value : array.values) value = random.integer(-3, 3);
  return array;
}

/// The output and the gradients of the input and the weight, by the definition.
std::array<Array, 3> by_loops(const Problem& p, const Array& x, const Array& w, const Array& g) {
  std::vector<double> sums[] = {std::vector<double>(g.values.size()), std::vector<double>(x.values.size()),
                                std::vector<double>(w.values.size())};
  const std::vector<double> xs(x.values.begin(), x.values.end());
  const std::vector<double> ws(w.values.begin(), w.values.end());
  const std::int64_t channels = p.weight[1];
  const std::int64_t taps = p.weight[2] * p.weight[3];
  const std::int64_t pixels = p.input[2] * p.input[3];
  Dims at{0, 0, 0, 0};
  for (std::size_t o = 0; o < g.values.size(); ++o, advance(at, g.shape)) {
    const auto gradient = static_cast<double>(g.values[o]);
    const std::int64_t plane = at[0] * p.input[1] + at[1] / (p.weight[0] / p.groups) * channels;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::int64_t row = at[2] * p.stride[0] - p.padding[0] + tap / p.weight[3] * p.dilation[0];
      const std::int64_t column = at[3] * p.stride[1] - p.padding[1] + tap % p.weight[3] * p.dilation[1];
      if (row < 0 || row >= p.input[2] || column < 0 || column >= p.input[3]) continue;
      std::int64_t i = plane * pixels + row * p.input[3] + column;
      std::int64_t k = at[1] * channels * taps + tap;
      for (std::int64_t c = 0; c < channels; ++c, i += pixels, k += taps) {
        sums[0][o] += xs[i] * ws[k];
        sums[1][i] += gradient * ws[k];
        sums[2][k] += gradient * xs[i];
      }
    }
  }
  std::array<Array, 3> results{g, x, w};
  for (std::size_t r = 0; r < results.size(); ++r) {
    for (std::size_t i = 0; i < sums[r].size(); ++i) results[r].values[i] = stored_as(x.dtype, sums[r][i]);
  }
  return results;
}

Tensor in_format(const Array& array, bool is_last) {
  const Dims& s = array.shape;
  return is_last ? make(array, {{s[1] * s[2] * s[3], 1, s[1] * s[3], s[1]}}) : make(array);
}

void check(Random& random, const Problem& p, DType dtype, bool is_last) {
  INFO(to_string(p.input), " by ", to_string(p.weight), ", stride ", to_string(p.stride), ", padding ",
       to_string(p.padding), ", dilation ", to_string(p.dilation), ", groups ", p.groups);
  const Array x = whole_numbers(random, p.input, dtype);
  const Array w = whole_numbers(random, p.weight, dtype);
  const Array g = whole_numbers(random, p.output(), dtype);
  const auto expected = by_loops(p, x, w, g);
  const auto run = [&] {
    const Tensor input = in_format(x, is_last).requires_grad_(is_floating_point(dtype));
    const Tensor weight = in_format(w, is_last).requires_grad_(is_floating_point(dtype));
    const Tensor output = conv2d(input, weight, {}, {p.stride, p.padding, p.dilation, p.groups});
    expect_array(output, expected[0], exact);
    if (!is_floating_point(dtype)) return;
    output.backward(in_format(g, is_last));
    expect_array(input.grad(), expected[1], exact);
    expect_array(weight.grad(), expected[2], exact);
  };
  run();
  if (!on_cuda()) return;
  // Again without cuDNN.
  const GeneralKernelsGuard own_kernels;
  run();
}

Problem random_problem(Random& random, std::int64_t groups, std::int64_t channels, std::int64_t filters) {
  const auto pair = [&](int low, int high) {
    return Dims{random.integer(low, high), random.integer(low, high)};
  };
  const Dims kernel = pair(1, 4);
  Problem p{{random.integer(1, 2), groups * channels, 0, 0},
            {groups * filters, channels, kernel[0], kernel[1]},
            pair(1, 4),
            pair(0, 3),
            pair(1, 3),
            groups};
  if (random.chance(0.3)) p.stride = p.dilation = {1, 1};
  if (random.chance(0.2)) p.padding = {0, 0};
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t least = p.dilation[axis] * (kernel[axis] - 1) + 1 - 2 * p.padding[axis];
    p.input[2 + axis] = std::max<std::int64_t>(least, 1) + random.integer(0, axis == 0 || on_cuda() ? 6 : 15);
  }
  return p;
}

TEST_CASE("conv2d and its gradients follow the definition, whatever the geometry") {
  Random random(61);
  for (int i = 0; i < (on_cuda() ? 25 : 150); ++i) {
    const int groups = random.pick({1, 1, 2, 3});
    const int channels = random.pick({1, 3, 8, 16, 17});
    const Problem problem = random_problem(random, groups, channels, random.pick({1, 5, 16, 19}));
    check(random, problem, float32, random.chance(0.7));
  }
}

TEST_CASE("depthwise convolutions, channel multipliers and narrow groups follow the definition") {
  Random random(66);
  for (int i = 0; i < (on_cuda() ? 6 : 150); ++i) {
    const int groups = random.pick({3, 8, 16, 19, 35});
    const int channels = random.pick({1, 1, 1, 1, 2, 3, 4});
    const Problem problem = random_problem(random, groups, channels, random.pick({1, 1, 1, 2, 4}));
    check(random, problem, i % 3 == 0 ? bfloat16 : float32, random.chance(0.7));
  }
  const DType others[] = {float64, float16};
  for (const DType dtype : others)
    check(random, {{2, 19, 5, 9}, {19, 1, 3, 5}, {1, 1}, {1, 2}, {1, 1}, 19}, dtype, true);
}

TEST_CASE("a strided 1x1 convolution leaves zeros in the gradient of the pixels that it skips") {
  Random random(65);
  check(random, {{1, 4, 16, 5}, {4, 4, 1, 1}, {2, 1}}, float32, true);
  check(random, {{2, 3, 24, 18}, {24, 3, 1, 1}, {2, 2}}, float32, true);
}

TEST_CASE("conv2d sums each dtype widely and rounds once") {
  Random random(62);
  for (const DType dtype : {float64, float16, bfloat16, int64, int8})
    check(random, {{2, 35, 6, 5}, {18, 35, 3, 3}, {2, 1}, {1, 1}}, dtype, true);
}

TEST_CASE("conv2d is right across the blocks of its loops, however threads share them") {
  Random random(63);
  const int threads = get_num_threads();
  const Problem problems[] = {{{1, 3, 84, 80}, {9, 3, 7, 7}, {2, 2}, {3, 3}},
                              {{1, 288, 3, 3}, {300, 288, 1, 1}},
                              {{1, 32, 14, 14}, {64, 32, 3, 3}, {1, 1}, {1, 1}},
                              {{3, 16, 1, 900}, {16, 16, 1, 2}, {1, 1}, {0, 20}, {1, 700}},
                              {{5, 128, 9, 9}, {128, 4, 3, 3}, {1, 1}, {1, 1}, {1, 1}, 32},
                              {{2, 40, 2, 600}, {40, 1, 3, 3}, {1, 1}, {1, 1}, {1, 1}, 40}};
  for (const int count : {1, 2, 6}) {
    set_num_threads(count);
    // The rest would take the simulator too long.
    for (const Problem& problem : std::span(problems).first(on_cuda() ? 3 : std::size(problems)))
      check(random, problem, count == 2 ? bfloat16 : float32, true);
    if (on_cuda()) break;
  }
  set_num_threads(threads);
}

TEST_CASE("conv2d adds a bias, takes one image, and pads to the same size") {
  const Tensor image = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, 6.0}}).view({1, 2, 3});
  const Tensor pair = tensor({1.0, 10.0}).view({1, 1, 1, 2});
  expect_values(conv2d(image, pair, tensor({0.5}), {.padding = "valid"}), {{{21.5, 32.5}, {54.5, 65.5}}});
  // An even kernel's extra zero goes after the image.
  expect_values(conv2d(image, pair, {}, {.padding = "same"}), {{{21, 32, 3}, {54, 65, 6}}});
  Random random(64);
  expect_gradient(
      [](const Tensors& t) { return conv2d(t[0], t[1], t[2], {.padding = "same"}); },
      {random.dense({2, 2, 3}, float64), random.dense({2, 2, 2, 1}, float64), random.dense({2}, float64)});
}

TEST_CASE("conv2d's result is channels-last when either operand is") {
  const Tensor x = ones({2, 3, 4, 4});
  const Tensor w = ones({5, 3, 3, 3});
  expect_layout(conv2d(x, w), {2, 5, 2, 2}, {20, 4, 2, 1});
  expect_layout(conv2d(x.contiguous(channels_last), w), {2, 5, 2, 2}, {20, 1, 10, 5});
  expect_layout(conv2d(x, w.contiguous(channels_last)), {2, 5, 2, 2}, {20, 1, 10, 5});
}

TEST_CASE("an empty batch gives an empty result and a weight gradient of zeros") {
  const Tensor x = ones({0, 2, 4, 4}, {.requires_grad = true});
  const Tensor w = ones({3, 2, 3, 3}, {.requires_grad = true});
  const Tensor y = conv2d(x, w);
  expect_shape(y, {0, 3, 2, 2});
  y.sum().backward();
  expect_shape(x.grad(), {0, 2, 4, 4});
  expect_equal(w.grad(), zeros({3, 2, 3, 3}));
  expect_shape(conv2d(ones({2, 0, 4, 4}), ones({3, 0, 1, 1})), {2, 0, 4, 4});
}

TEST_CASE("conv2d names what it refuses") {
  const Tensor x = ones({1, 4, 5, 5});
  const Tensor w = ones({6, 4, 3, 3});
  CHECK_ERROR(conv2d(ones({5, 5}), w), "conv2d", "[5, 5]");
  CHECK_ERROR(conv2d(x, ones({6, 3, 3, 3})), "3 channels", "has 4");
  CHECK_ERROR(conv2d(x, ones({6, 4, 0, 3})), "positive", "[6, 4, 0, 3]");
  CHECK_ERROR(conv2d(x, w, ones({5})), "bias", "[5]");
  CHECK_ERROR(conv2d(x, w.to(float64)), "float32", "float64");
  CHECK_ERROR(conv2d(x, w, {}, {.groups = 4}), "groups", "6");
  CHECK_ERROR(conv2d(x, w, {}, {.stride = 0}), "stride", "[0]");
  CHECK_ERROR(conv2d(x, w, {}, {.padding = {1, -1}}), "padding", "[1, -1]");
  CHECK_ERROR(conv2d(x, w, {}, {.padding = "full"}), "padding", "full");
  CHECK_ERROR(conv2d(x, w, {}, {.stride = 2, .padding = "same"}), "same", "stride");
  CHECK_ERROR(conv2d(x, w, {}, {.dilation = {1, 3}}), "7 pixels", "width");
  CHECK_ERROR(conv2d(ones({1, 4, 0, 5}), w, {}, {.padding = 2}), "empty", "[1, 4, 0, 5]");
}

}  // namespace
}  // namespace kiln::test
