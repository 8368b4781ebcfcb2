#include <kiln/graph.h>
#include <kiln/nn.h>

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("image layers pass their options on, and print as PyTorch's do") {
  manual_seed(4);
  const Tensor x = Random(1).dense({2, 4, 9, 9});
  const nn::Conv2d conv(4, 6, {3, 2}, {.stride = 2, .padding = 1, .groups = 2});
  expect_shape(conv.weight, {6, 2, 3, 2});
  CHECK(conv.weight.abs().max().item<double>() == doctest::Approx(1 / std::sqrt(12)).epsilon(0.02));
  expect_equal(conv(x), conv2d(x, conv.weight, conv.bias, {.stride = 2, .padding = 1, .groups = 2}));
  CHECK(to_string(conv) == "Conv2d(4, 6, kernel_size=(3, 2), stride=(2, 2), padding=(1, 1), groups=2)");

  const nn::MaxPool2d pool(3, {.stride = 2, .padding = 1});
  expect_shape(pool(x), {2, 4, 5, 5});
  CHECK(to_string(pool) == "MaxPool2d(kernel_size=3, stride=2, padding=1, dilation=1, ceil_mode=False)");
  expect_close(nn::AvgPool2d(9)(x), x.mean({2, 3}, true));
  expect_close(nn::Sequential(nn::AdaptiveAvgPool2d(1), nn::Flatten())(x), x.mean({2, 3}));

  CHECK_ERROR(nn::Conv2d(3, 4, 3, {.groups = 2}), "Conv2d", "groups", "2 for 3 and 4");
  CHECK_ERROR((nn::Conv2d(3, 4, 3, {.stride = 2, .padding = "same"})), "Conv2d", "same");
  CHECK_ERROR(nn::MaxPool2d(0), "MaxPool2d", "kernel_size");
  CHECK_ERROR(nn::BatchNorm2d(3)(x), "BatchNorm2d", "[N, 3, H, W]", "[2, 4, 9, 9]");
}

TEST_CASE("a layer takes one size in braces") {
  const Tensor x = Random(1).dense({2, 4, 9, 9});
  expect_shape(nn::LayerNorm({x.size(3)}).weight, {9});
  expect_shape(nn::LayerNorm({4, 9}).weight, {4, 9});
  CHECK(to_string(nn::MaxPool2d({3})) == to_string(nn::MaxPool2d(3)));
  expect_shape(nn::AvgPool2d({9})(x), {2, 4, 1, 1});
  expect_shape(nn::AdaptiveAvgPool2d({1})(x), {2, 4, 1, 1});
}

TEST_CASE("BatchNorm2d counts batches in training alone, and fuses the sum and the ReLU") {
  const Tensor x = Random(1).dense({2, 4, 3, 3});
  nn::BatchNorm2d norm(4, {.momentum = 0.5, .relu = true});
  const Tensor mean = x.mean({0, 2, 3}, true);
  const Tensor variance = x.var({0, 2, 3}, {.correction = 0, .keepdim = true});
  expect_close(norm(x, x), ((x - mean) / (variance + 1e-5).sqrt() + x).relu(), Tolerance{1e-5, 1e-5});
  norm.eval();
  norm(x);
  expect_close(norm.running_mean, mean.flatten() * 0.5);
  expect_values(norm.state_dict()["num_batches_tracked"], 1);

  norm.train();
  const Graph graph([&] { norm(x); });
  graph.replay();
  graph.replay();
  expect_values(norm.num_batches_tracked, 3);

  // Old weights have no count.
  norm.load_state_dict(
      {{"weight", ones({4})}, {"bias", ones({4})}, {"running_mean", ones({4})}, {"running_var", ones({4})}});
  CHECK(nn::BatchNorm2d(4, {.affine = false, .track_running_stats = false}).state_dict().empty());
}

TEST_CASE("backward hands each weight its gradient without a copy, and frees activations as it goes") {
  for (const MemoryFormat format : {contiguous_format, channels_last}) {
    nn::Sequential net(nn::Conv2d(4, 4, 3, {.padding = 1}), nn::BatchNorm2d(4, {.relu = true}),
                       nn::Conv2d(4, 4, 1), nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(4, 2));
    net.to(format);
    const Tensor loss = net(Random(1).dense({2, 4, 8, 8}).contiguous(format)).square().sum();
    const std::int64_t after_forward = memory_stats().allocated_bytes;
    const LaunchTrace trace;
    loss.backward();
    for (const Tensor& parameter : net.parameters()) {
      CHECK(parameter.grad().stride() == parameter.stride());
      // The CPU's convolution itself rearranges a weight that is not channels-last.
      if (parameter.dim() == 4 && format != channels_last) continue;
      for (const LaunchRecord& record : trace.records()) {
        const bool copies_it =
            record.launched && record.recipe.starts_with("copy") && record.shape == parameter.shape();
        CHECK_FALSE(copies_it);
      }
    }
    net.zero_grad();
    // Both convolutions' inputs and that of the batch norm were saved, and `loss` still holds their nodes.
    CHECK(after_forward - memory_stats().allocated_bytes >= 3 * 2 * 4 * 8 * 8 * 4);
  }
}

}  // namespace
}  // namespace kiln::test
