// Convolutions along one and three axes, transposed ones, the bias of half types, and unfold and fold.

#include <array>
#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// Every product, by a loop over the side that has one pixel for each window.
Array convolved_by_loop(const Array& input, const Array& weight, const Array& bias,
                        const ConvTransposeOptions& options, bool is_transposed) {
  const int axes = input.shape.size() - 2;
  Array result{{input.shape[0], bias.shape[0]}, input.dtype, {}};
  for (int d = 0; d < axes; ++d) {
    const std::int64_t lost = options.dilation[d] * (weight.shape[2 + d] - 1) + 1 - 2 * options.padding[d];
    result.shape.push_back(is_transposed ? (input.shape[2 + d] - 1) * options.stride[d] + lost +
                                               options.output_padding[d]
                                         : (input.shape[2 + d] - lost) / options.stride[d] + 1);
  }
  Dims at = Dims::filled(2 + axes, 0);
  for (std::int64_t i = 0; i < count_of(result.shape); ++i, advance(at, result.shape))
    result.values.push_back(bias.values[at[1]]);

  const Dims& windows = is_transposed ? input.shape : result.shape;
  const Dims& pixels = is_transposed ? result.shape : input.shape;
  for (std::int64_t window = 0; window < count_of(windows); ++window, advance(at, windows)) {
    Dims tap = Dims::filled(2 + axes, 0);
    tap[0] = at[1];
    for (std::int64_t i = 0; i < count_of(weight.shape) / weight.shape[0]; ++i, advance(tap, weight.shape)) {
      std::int64_t pixel =
          at[0] * pixels[1] + at[1] / (windows[1] / options.groups) * weight.shape[1] + tap[1];
      bool is_inside = true;
      for (int d = 0; d < axes; ++d) {
        const std::int64_t place =
            at[2 + d] * options.stride[d] + tap[2 + d] * options.dilation[d] - options.padding[d];
        is_inside = is_inside && place >= 0 && place < pixels[2 + d];
        pixel = pixel * pixels[2 + d] + place;
      }
      if (is_inside)
        result.values[is_transposed ? pixel : window] +=
            weight.at(tap) * input.values[is_transposed ? window : pixel];
    }
  }
  for (Number& value : result.values) value = stored_as(result.dtype, value);
  return result;
}

Tensor convolved_by_kiln(const Tensors& operands, const ConvTransposeOptions& options, bool is_transposed) {
  const std::int64_t axis = operands[0].dim() - 3;
  if (is_transposed)
    return std::array{conv_transpose1d, conv_transpose2d, conv_transpose3d}[axis](operands[0], operands[1],
                                                                                  operands[2], options);
  return std::array{conv1d, conv2d, conv3d}[axis](
      operands[0], operands[1], operands[2],
      {options.stride, options.padding, options.dilation, options.groups});
}

struct AxesCase {
  AxesCase(Random& random, int axes, bool transposed, std::int64_t most_channels)
      : is_transposed(transposed), options{{}, {}, {}, random.integer(1, 2), {}} {
    const std::int64_t taken = random.integer(1, 2);
    const std::int64_t made = random.pick({std::int64_t{1}, most_channels});
    input = {random.integer(1, 2), options.groups * taken};
    weight = is_transposed ? Dims{input[1], made} : Dims{options.groups * made, taken};
    bias = options.groups * made;
    for (int d = 0; d < axes; ++d) {
      input.push_back(3 + (axes == 3 ? 0 : random.integer(0, 2)));
      weight.push_back(random.integer(1, 2));
      options.stride.push_back(random.integer(1, 3));
      options.padding.push_back(random.integer(0, 1));
      options.dilation.push_back(random.integer(1, 2));
      options.output_padding.push_back(
          random.integer(0, std::max(options.stride.back(), options.dilation.back()) - 1));
    }
  }

  bool is_transposed;
  ConvTransposeOptions options;
  Dims input;
  Dims weight;
  Dims bias;
};

TEST_CASE("convolutions along one to three axes, transposed or not, match a loop that rounds once") {
  Random random(5);
  for (int round = 0; round < 36; ++round) {
    const AxesCase c(random, 1 + round % 3, round % 2 == 1, 9);
    // Sums of whole numbers are exact in float32, and these need more bits than float16 has.
    const auto integers = [&](const Dims& shape, double most) {
      Array array = random.array(shape, round < 18 ? float32 : float16, {-most, most});
      for (Number& value : array.values) value = std::round(value);
      return array;
    };
    const Array input = integers(c.input, 60);
    const Array weight = integers(c.weight, 60);
    const Array bias = integers(c.bias, 2000);
    CAPTURE(round);
    expect_array(convolved_by_kiln({make(input), make(weight), make(bias)}, c.options, c.is_transposed),
                 convolved_by_loop(input, weight, bias, c.options, c.is_transposed), exact);
  }
}

TEST_CASE("their gradients match finite differences") {
  Random random(6);
  for (int round = 0; round < 6; ++round) {
    const AxesCase c(random, 1 + round % 3, round % 2 == 1, 2);
    CAPTURE(round);
    expect_gradient(
        [&](const Tensors& operands) { return convolved_by_kiln(operands, c.options, c.is_transposed); },
        {random.dense(c.input, float64), random.dense(c.weight, float64), random.dense(c.bias, float64)});
  }
}

TEST_CASE("a half convolution's bias joins the sum before it can overflow, in either format") {
  for (const MemoryFormat format : {contiguous_format, channels_last}) {
    for (const std::int64_t filters : {3, 16}) {
      const TensorOptions half{.dtype = float16};
      const Tensor result = conv2d(full({2, 8, 3, 3}, 100, half).contiguous(format),
                                   full({filters, 8, 1, 1}, 100, half), full(filters, -60000, half));
      expect_equal(result, full({2, filters, 3, 3}, 20000, half));
      CHECK(result.is_contiguous(format));
    }
  }
}

TEST_CASE("a sequence's result is contiguous, and a volume's keeps its channels last") {
  expect_layout(conv1d(ones({2, 5, 3}).transpose(1, 2), ones({4, 3, 2})), {2, 4, 4}, {16, 4, 1});
  const Tensor result = conv3d(ones({2, 3, 3, 3, 2}).movedim(4, 1), ones({4, 2, 2, 2, 2}));
  expect_layout(result, {2, 4, 2, 2, 2}, {32, 1, 16, 8, 4});
  expect_equal(result, full({2, 4, 2, 2, 2}, 16.0));
  expect_shape(conv3d(ones({0, 2, 3, 3, 3}), ones({4, 2, 2, 2, 2})), {0, 4, 2, 2, 2});
  expect_values(conv1d(tensor({{1.0, 2.0, 3.0}}), ones({1, 1, 2}), {}, {.padding = "same"}), {{3, 5, 3}});
}

TEST_CASE("these convolutions name themselves when they refuse") {
  const Tensor x = ones({1, 2, 4});
  CHECK_ERROR(conv1d(x, ones({3, 2, 5})), "conv1d", "5 pixels", "length");
  CHECK_ERROR(conv1d(x, ones({3, 2, 2}), {}, {.stride = {1, 1}}), "conv1d", "stride", "[1, 1]");
  CHECK_ERROR(conv3d(x, ones({3, 2, 2})), "conv3d", "[1, 2, 4]");
  CHECK_ERROR(conv_transpose1d(x, ones({3, 2, 2})), "conv_transpose1d", "3 channels");
  CHECK_ERROR(conv_transpose1d(x, ones({2, 2, 2}), {}, {.output_padding = 1}), "output_padding", "[1]");
  CHECK_ERROR(conv_transpose1d(x, ones({2, 2, 2}), {}, {.padding = 3}), "padding", "nothing");
}

TEST_CASE("unfold makes a column of each window, and fold adds them up again") {
  using nn::functional::fold;
  const auto columns_of = nn::functional::unfold;
  const Tensor image = arange(1.0, 7.0).view({1, 2, 3});
  expect_values(columns_of(image, 2, {}), {{1, 2}, {2, 3}, {4, 5}, {5, 6}});
  expect_values(fold(columns_of(image, 2, {}), {2, 3}, 2), {{{1, 4, 3}, {4, 10, 6}}});
  expect_values(columns_of(image, {1, 2}, {.dilation = 2, .padding = {0, 1}, .stride = 2}), {{0, 2}, {2, 0}});
  Random random(7);
  for (const UnfoldOptions& options :
       {UnfoldOptions{.dilation = {2, 1}, .padding = 1}, UnfoldOptions{.padding = 1, .stride = {3, 2}}}) {
    const Tensor x = random.dense({2, 1, 4, 5}, float64);
    expect_gradient([&](const Tensors& in) { return columns_of(in[0], {2, 3}, options); }, {x});
    expect_gradient(
        [&](const Tensors& in) {
          return fold(in[0], {4, 5}, {2, 3}, options);
        },
        {columns_of(x, {2, 3}, options)});
  }
  CHECK_ERROR(columns_of(image, 3, {}), "unfold", "does not fit");
  CHECK_ERROR(fold(ones({4, 3}), {2, 3}, 2), "fold", "[4, 3]");
}

}  // namespace
}  // namespace kiln::test
