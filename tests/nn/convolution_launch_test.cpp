// What a schedule adds to a convolution on the CPU, which the library does not export.

#include <cmath>
#include <cstdlib>
#include <limits>
#include <set>
#include <string>
#include <utility>

#include "launch/convolution.h"
#include "launch/warm/catalogue.h"
#include "ops/elementwise/add.h"
#include "ops/tensor/copies.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

using backend::ConvolutionPass;
using launch::WeightForm;

constexpr ConvolutionPass all_passes[] = {ConvolutionPass::forward, ConvolutionPass::input_gradient,
                                          ConvolutionPass::weight_gradient};

launch::ConvolutionKernels kernels_of(ConvolutionPass pass) {
  return {launch::convolution_definition(pass), ops::copy_definition, ops::fill_definition,
          ops::add_definition};
}

/// A 3x3 convolution of stride 1, with seeded operands.
struct Layer {
  Layer(const Dims& image, std::int64_t filters, std::int64_t groups = 1, std::int64_t padding = 1)
      : sizes{.channels_last = true,
              .batch = image[0],
              .in_channels = image[1],
              .out_channels = filters,
              .groups = groups,
              .input = {image[2], image[3]},
              .kernel = {3, 3},
              .output = {image[2] + 2 * padding - 2, image[3] + 2 * padding - 2},
              .padding = {padding, padding}} {
    Random random(70);
    const auto noise = [&](const Dims& s) {
      return random.dense({s[0], s[2], s[3], s[1]}, float32).permute({0, 3, 1, 2});
    };
    input = noise(image);
    weight = noise({filters, image[1] / groups, 3, 3});
    grad = noise({image[0], filters, sizes.output[0], sizes.output[1]});
  }

  Tensor run(ConvolutionPass pass, const launch::ConvolutionExtras& extras = {},
             DType dtype = float32) const {
    backend::Convolution c = sizes;
    c.pass = pass;
    c.dtype = dtype;
    const bool is_forward = pass == ConvolutionPass::forward;
    const bool is_weight = pass == ConvolutionPass::weight_gradient;
    Tensor result = empty_like(is_forward ? grad : (is_weight ? weight : input), {.dtype = dtype});
    launch::convolve(kernels_of(pass), c, (is_forward ? input : grad).to(dtype),
                     (is_weight ? input : weight).to(dtype), {}, result, extras);
    return result;
  }

  Tensor packed(bool allows_winograd) const {
    return launch::pack_convolution_weight(kernels_of(ConvolutionPass::forward), sizes, weight,
                                           allows_winograd);
  }

  /// One element of the output, by the definition.
  double by_loops(std::int64_t pixel, std::int64_t filter) const {
    const std::int64_t channels = weight.size(1);
    const std::int64_t first = filter / (sizes.out_channels / sizes.groups) * channels;
    const auto [height, width] = sizes.output;
    const float* const images = input.data_ptr<float>();
    const float* const weights = weight.data_ptr<float>() + filter * 9 * channels;
    double sum = 0;
    for (std::int64_t tap = 0; tap < 9; ++tap) {
      const std::int64_t y = pixel / width % height + tap / 3 - sizes.padding[0];
      const std::int64_t x = pixel % width + tap % 3 - sizes.padding[1];
      if (y < 0 || y >= sizes.input[0] || x < 0 || x >= sizes.input[1]) continue;
      const std::int64_t at =
          ((pixel / (height * width) * sizes.input[0] + y) * sizes.input[1] + x) * sizes.in_channels;
      for (std::int64_t c = 0; c < channels; ++c)
        sum += double{images[at + first + c]} * weights[tap * channels + c];
    }
    return sum;
  }

  backend::Convolution sizes;
  Tensor input;
  Tensor weight;
  Tensor grad;
};

/// An epilogue that an element shows unless it was applied once, after the final store.
struct Doubling {
  float* result;
  std::int64_t channels;

  static void apply(const void* work, std::int64_t row, std::int64_t rows, std::int64_t column,
                    std::int64_t columns) {
    const auto& self = *static_cast<const Doubling*>(work);
    for (std::int64_t i = row; i < row + rows; ++i) {
      for (std::int64_t j = column; j < column + columns; ++j) self.result[i * self.channels + j] *= 2;
    }
  }
};

TEST_CASE("every level convolves with a bias, a kept weight and an epilogue, in each form") {
  SKIP_UNLESS(!on_cuda(), "a GPU ignores these");
  const std::pair<Layer, WeightForm> cases[] = {{{{2, 40, 9, 11}, 150}, WeightForm::panels},
                                                {{{1, 3, 30, 31}, 24, 1, 0}, WeightForm::panels},
                                                {{{2, 160, 6, 7}, 160, 40}, WeightForm::panels},
                                                {{{2, 50, 9, 17}, 50, 50}, WeightForm::channels},
                                                {{{1, 5, 9, 8}, 10, 5}, WeightForm::channels},
                                                {{{2, 144, 7, 9}, 80}, WeightForm::winograd_2x2},
                                                {{{1, 64, 25, 29}, 80, 1, 2}, WeightForm::winograd_4x4}};
  const int threads = get_num_threads();
  for (const auto& each : cases) {
    const Layer& layer = each.first;
    INFO(to_string(layer.input.shape()), " by ", to_string(layer.weight.shape()));
    CHECK(launch::weight_form(layer.sizes, true) == each.second);
    const std::int64_t channels = layer.sizes.out_channels;
    const Tensor bias = Random(71).dense({channels}, float32);
    Tensor first;
    for (const int count : {1, 5}) {
      set_num_threads(count);
      const Tensor result = empty_like(layer.grad);
      const Doubling doubling{result.data_ptr<float>(), channels};
      // The weight itself is not read.
      CHECK(launch::convolve(kernels_of(ConvolutionPass::forward), layer.sizes, layer.input, layer.weight * 0,
                             bias, result, {{Doubling::apply, &doubling}, layer.packed(true), true}));
      if (first.defined()) expect_equal(result, first);
      first = result;
    }
    double worst = 0;
    for (std::int64_t i = 0; i < first.numel(); i += 7) {
      const double expected =
          2 * (layer.by_loops(i / channels, i % channels) + bias.data_ptr<float>()[i % channels]);
      const double error = std::abs(first.data_ptr<float>()[i] - expected);
      worst = error <= worst ? worst : error;
      if (std::isnan(error)) break;
    }
    CHECK(worst < 2e-3);
  }
  set_num_threads(threads);
}

TEST_CASE("every level gives the exact sums of bfloat16 in all three passes, in pairs or not") {
  SKIP_UNLESS(!on_cuda(), "the GPU's template has no pairs");
  // Odd and even channels and positions, groups, and sums that take several steps.
  for (Layer layer :
       {Layer({3, 34, 9, 11}, 150), Layer({1, 3, 7, 7}, 5, 1, 0), Layer({2, 24, 5, 6}, 20, 2)}) {
    INFO(to_string(layer.input.shape()), " by ", to_string(layer.weight.shape()));
    // With whole numbers, float32 sums are exact in any order.
    for (Tensor* operand : {&layer.input, &layer.weight, &layer.grad}) *operand = operand->round();
    for (const std::int64_t stride : {1, 2}) {
      if (stride == 2) {
        layer.sizes.stride = {2, 2};
        layer.grad = layer.grad.slice(2, 0, {}, 2).slice(3, 0, {}, 2).contiguous(channels_last);
        layer.sizes.output = {layer.grad.size(2), layer.grad.size(3)};
      }
      for (const ConvolutionPass pass : all_passes)
        expect_equal(layer.run(pass, {}, bfloat16), layer.run(pass).to(bfloat16));
    }
    const Tensor expected = layer.run(ConvolutionPass::forward, {}, bfloat16);
    layer.sizes.dtype = bfloat16;
    layer.weight = layer.weight.to(bfloat16);
    expect_equal(layer.run(ConvolutionPass::forward, {.packed_weight = layer.packed(false)}, bfloat16),
                 expected);
  }
}

TEST_CASE("a kept weight gives the same bits as none, at other sizes too") {
  SKIP_UNLESS(!on_cuda(), "a GPU ignores these");
  const Layer small({1, 40, 3, 3}, 24);
  Layer large({2, 40, 12, 9}, 24);
  large.weight = small.weight;
  expect_equal(large.run(ConvolutionPass::forward, {.packed_weight = small.packed(false)}),
               large.run(ConvolutionPass::forward));
}

TEST_CASE("a convolution writes a result of any strides, and then leaves the epilogue to its caller") {
  const Layer layer({2, 4, 5, 6}, 6);
  const Tensor bias = Random(72).dense({12}, float32).slice(0, 0, 12, 2);
  const Tensor expected = layer.run(ConvolutionPass::forward) + bias.view({6, 1, 1});
  const templates::Epilogue never{
      [](const void*, std::int64_t, std::int64_t, std::int64_t, std::int64_t) { std::abort(); }, nullptr};
  for (const Tensor& result : {empty({2, 6, 5, 6}), empty({2, 9, 5, 6}).narrow(1, 2, 6)}) {
    CHECK(!launch::convolve(kernels_of(ConvolutionPass::forward), layer.sizes, layer.input.contiguous(),
                            layer.weight, bias, result, {never}));
    expect_close(result, expected, Tolerance{1e-2, 1e-2});
  }
}

TEST_CASE("Winograd's error is at most three times the direct kernel's, in every pass") {
  SKIP_UNLESS(!on_cuda(), "a GPU ignores these");
  const int threads = get_num_threads();
  // The first and the last take the larger square.
  for (Layer layer : {Layer({1, 64, 28, 28}, 64), Layer({1, 256, 14, 14}, 144),
                      Layer({2, 32, 13, 16}, 48, 1, 0), Layer({2, 64, 19, 16}, 64, 1, 3)}) {
    // As after a ReLU.
    layer.input = layer.input.relu();
    set_num_threads(layer.sizes.batch == 1 ? 1 : 3);
    for (const ConvolutionPass pass : all_passes) {
      INFO(to_string(layer.input.shape()), ", pass ", static_cast<int>(pass));
      const Tensor truth = layer.run(pass, {}, float64);
      const auto error = [&](const Tensor& result) {
        const Tensor difference = result.to(float64) - truth;
        return std::sqrt((difference * difference).sum().item<double>());
      };
      const double direct = error(layer.run(pass));
      const double transformed = error(layer.run(pass, {.allows_winograd = true}));
      CHECK(transformed != direct);
      CHECK(transformed <= 3 * direct);
    }
  }
  set_num_threads(threads);
}

TEST_CASE("with Winograd's transform, an infinity spoils its own windows, and at most their squares") {
  SKIP_UNLESS(!on_cuda(), "a GPU ignores these");
  const Layer layer({1, 64, 28, 28}, 64);
  layer.input.data_ptr<float>()[(12 * 28 + 13) * 64 + 5] = std::numeric_limits<float>::infinity();
  const Tensor result = layer.run(ConvolutionPass::forward, {.allows_winograd = true});
  int wrong = 0;
  for (std::int64_t i = 0; i < result.numel(); ++i) {
    const std::int64_t y = i / 64 / 28;
    const std::int64_t x = i / 64 % 28;
    const bool is_finite = std::isfinite(result.data_ptr<float>()[i]);
    if (std::abs(y - 12) <= 1 && std::abs(x - 13) <= 1) wrong += is_finite ? 1 : 0;
    if (y < 8 || y >= 16 || x < 12 || x >= 16) wrong += is_finite ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a manifest that names only the three passes has the kernels of every method") {
  SKIP_UNLESS(!on_cuda(), "a GPU has one method");
  for (const DType dtype : {float32, bfloat16}) {
    const std::string name(to_string(dtype));
    std::string text = "# kiln manifest 1\n";
    for (const char* pass : {"conv2d(", "conv2d.input_gradient(", "conv2d.weight_gradient("}) {
      text += pass;
      for (const char* after : {", ", ", ", ", ", ") as "}) text.append("table ").append(name).append(after);
      text.append(name).append("\n");
    }
    launch::Manifest manifest;
    manifest.add_text(text, "the manifest");
    std::set<std::string> bundled;
    for (const auto& choice : kernels_for(manifest, jit::Platform::cpu))
      bundled.insert(make_recipe(*choice.definition, choice.signature).name);

    std::set<std::string> used;
    for (const Layer& layer : {Layer({1, 64, 28, 28}, 64), Layer({1, 32, 14, 14}, 32), Layer({1, 3, 4, 4}, 5),
                               Layer({1, 8, 4, 4}, 8, 8)}) {
      const LaunchTrace trace;
      for (const ConvolutionPass pass : all_passes) layer.run(pass, {.allows_winograd = true}, dtype);
      for (const LaunchRecord& record : trace.records()) {
        if (record.recipe.starts_with("conv2d")) used.insert(record.recipe);
      }
    }
    CHECK(used.size() == (dtype == float32 ? 7 : 4));
    for (const std::string& recipe : used) CHECK_MESSAGE(bundled.contains(recipe), recipe);
  }
}

}  // namespace
}  // namespace kiln::test
