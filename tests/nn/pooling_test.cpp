#include <kiln/pooling.h>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// The rows or columns of each window, those in the padding included.
using Windows = std::vector<std::vector<std::int64_t>>;

Windows sliding(std::int64_t pixels, std::int64_t kernel, const MaxPool2dOptions& options, int axis) {
  const std::int64_t padding = options.padding[axis];
  const std::int64_t last_tap = (kernel - 1) * options.dilation[axis];
  Windows windows;
  for (std::int64_t start = -padding;; start += options.stride[axis]) {
    const std::int64_t overhang = start + last_tap + 1 - (pixels + padding);
    if (options.ceil_mode ? overhang >= options.stride[axis] || start >= pixels : overhang > 0)
      return windows;
    windows.emplace_back();
    for (std::int64_t tap = start; tap <= start + last_tap && tap < pixels + padding;
         tap += options.dilation[axis])
      windows.back().push_back(tap);
  }
}

Windows adaptive(std::int64_t pixels, std::int64_t count) {
  Windows windows(count);
  for (std::int64_t w = 0; w < count; ++w) {
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      if ((pixel + 1) * count > w * pixels && pixel * count < (w + 1) * pixels) windows[w].push_back(pixel);
    }
  }
  return windows;
}

enum class Rule : std::uint8_t { maximum, mean_of_image, mean_with_padding };

/// Compares a result, its format and its gradient with plain loops.
void expect_pooled(const Tensor& input, const Tensor& result, const Windows& down, const Windows& across,
                   Rule rule, const Tensor& indices = {}) {
  const Array x = read(input);
  const std::int64_t height = x.shape[2];
  const std::int64_t width = x.shape[3];
  const Dims shape{x.shape[0], x.shape[1], std::ssize(down), std::ssize(across)};
  const Array grad = Random(3).array(shape);
  Array values = grad;
  Array winners{shape, int64, grad.values};
  Array of_input{x.shape, float32, std::vector<Number>(x.values.size())};
  Dims at{0, 0, 0, 0};
  for (std::size_t i = 0; i < grad.values.size(); ++i, advance(at, shape)) {
    const std::int64_t plane = (at[0] * x.shape[1] + at[1]) * height * width;
    std::vector<std::int64_t> places;
    for (const std::int64_t row : down[at[2]]) {
      for (const std::int64_t column : across[at[3]]) {
        if (row >= 0 && row < height && column >= 0 && column < width)
          places.push_back(plane + row * width + column);
      }
    }
    if (rule == Rule::maximum) {
      places = {*std::max_element(places.begin(), places.end(),
                                  [&](auto a, auto b) { return x.values[a] < x.values[b]; })};
      winners.values[i] = places[0] - plane;
    }
    const Number divisor =
        rule == Rule::mean_with_padding ? down[at[2]].size() * across[at[3]].size() : places.size();
    values.values[i] = 0;
    for (const std::int64_t place : places) {
      values.values[i] += x.values[place] / divisor;
      of_input.values[place] += grad.values[i] / divisor;
    }
  }
  expect_array(result, values, Tolerance{1e-5, 1e-5});
  if (indices.defined()) expect_array(indices, winners);
  if (!input.is_contiguous()) CHECK(result.is_contiguous(channels_last));
  expect_array(autograd::grad({result}, {input}, {make(grad)})[0], of_input, Tolerance{1e-5, 1e-5});
}

TEST_CASE("pooling and its gradients match plain loops, with every option and in both formats") {
  Random random(1);
  const auto pair = [&](std::int64_t low, std::int64_t high) {
    return Dims{random.integer(low, high), random.integer(low, high)};
  };
  for (int trial = 0; trial < 16; ++trial) {
    CAPTURE(trial);
    const Dims size = pair(7, 10);
    Array x = random.array({random.integer(1, 2), random.pick({1, 3, 6, 43}), size[0], size[1]});
    // Whole numbers tie.
    for (Number& value : x.values) value = static_cast<int>(value);
    const Tensor input =
        make(x).contiguous(trial % 2 == 0 ? channels_last : contiguous_format).requires_grad_();
    const Dims kernel = pair(1, 4);
    MaxPool2dOptions options{.stride = pair(1, 3),
                             .padding = {random.integer(0, kernel[0] / 2), random.integer(0, kernel[1] / 2)},
                             .dilation = pair(1, 2),
                             .ceil_mode = random.chance(0.5)};
    const auto windows = [&](int axis) { return sliding(size[axis], kernel[axis], options, axis); };
    const auto [maxima, indices] = max_pool2d_with_indices(input, kernel, options);
    expect_pooled(input, maxima, windows(0), windows(1), Rule::maximum, indices);

    options.dilation = {1, 1};
    const bool counts_padding = random.chance(0.5);
    expect_pooled(
        input,
        avg_pool2d(input, kernel, {options.stride, options.padding, options.ceil_mode, counts_padding}),
        windows(0), windows(1), counts_padding ? Rule::mean_with_padding : Rule::mean_of_image);

    const Dims wanted = trial < 4 ? Dims{1, 1} : pair(1, 12);
    expect_pooled(input, adaptive_avg_pool2d(input, wanted), adaptive(size[0], wanted[0]),
                  adaptive(size[1], wanted[1]), Rule::mean_of_image);
  }
}

TEST_CASE("pooling's gradients match finite differences on one image in any layout") {
  const Tensors image{Random(2).tensor({2, 4, 3}, float64)};
  expect_gradient([](const Tensors& t) { return max_pool2d(t[0], 2, {.stride = 1}); }, image);
  expect_gradient(
      [](const Tensors& t) { return avg_pool2d(t[0], 3, {.padding = 1, .divisor_override = -2}); }, image);
}

TEST_CASE("a maximum is NaN if any pixel is, and the first pixel if all are -inf") {
  const Tensor x = tensor({1.0, not_a_number, 5.0, -inf, -inf, -inf}).view({1, 1, 6});
  const auto [values, indices] = max_pool2d_with_indices(x, {1, 3});
  expect_values(values.flatten(), {not_a_number, -inf});
  expect_values(indices.flatten(), {1, 3});
}

TEST_CASE("pooling takes integers, large half windows and empty batches") {
  expect_values(max_pool2d(tensor({-128, -128, -3, -9}, {.dtype = int8}).view({1, 1, 4}), {1, 2}).flatten(),
                {-128, -3});
  expect_values(avg_pool2d(ones({1, 60, 60}, {.dtype = float16}), 60).flatten(), {1});
  expect_shape(max_pool2d(empty({0, 3, 4, 4}), 2), {0, 3, 2, 2});
  const Tensor x = ones({1, 1, 2}, {.requires_grad = true});
  adaptive_avg_pool2d(x, 0).sum().backward();
  expect_values(x.grad().flatten(), {0, 0});
}

TEST_CASE("pooling refuses windows that make no sense") {
  const Tensor x = empty({1, 4, 4});
  CHECK_ERROR(max_pool2d(x[0], 2), "max_pool2d", "[4, 4]");
  CHECK_ERROR(max_pool2d(x, 5), "does not fit", "[1, 4, 4]");
  CHECK_ERROR(max_pool2d(x, {1, 2, 3}), "kernel_size", "[1, 2, 3]");
  CHECK_ERROR(max_pool2d(x, 2, {.stride = 0}), "stride");
  CHECK_ERROR(avg_pool2d(x, 2, {.padding = 2}), "avg_pool2d", "half");
  CHECK_ERROR(avg_pool2d(x, 2, {.divisor_override = 0}), "divisor_override");
  CHECK_ERROR(adaptive_avg_pool2d(x, -1), "output_size", "-1");
}

}  // namespace
}  // namespace kiln::test
