// Layers that are one function. The printed forms and the lists of parameters are PyTorch 2.13's.

#include <kiln/nn.h>

#include <cmath>

#include "nn/layers/described.h"

namespace kiln::test {
namespace {

TEST_CASE("each activation layer is its function, and prints as PyTorch's does") {
  const Tensor x = Random(1).dense({2, 4, 3});
  const auto expect = [&](const nn::Layer& layer, const char* printed, const Tensor& expected) {
    CAPTURE(printed);
    CHECK(to_string(layer) == printed);
    expect_equal(layer(x), expected);
  };
  expect(nn::ReLU(), "ReLU()", x.relu());
  expect(nn::ReLU6(), "ReLU6()", relu6(x));
  expect(nn::LeakyReLU(0.2), "LeakyReLU(negative_slope=0.2)", leaky_relu(x, 0.2));
  expect(nn::ELU(), "ELU(alpha=1.0)", elu(x));
  expect(nn::SELU(), "SELU()", selu(x));
  expect(nn::CELU(2), "CELU(alpha=2.0)", celu(x, 2));
  expect(nn::SiLU(), "SiLU()", silu(x));
  expect(nn::Mish(), "Mish()", mish(x));
  expect(nn::Sigmoid(), "Sigmoid()", x.sigmoid());
  expect(nn::LogSigmoid(), "LogSigmoid()", logsigmoid(x));
  expect(nn::Tanh(), "Tanh()", x.tanh());
  expect(nn::Hardtanh(-2, 0.5), "Hardtanh(min_val=-2, max_val=0.5)", hardtanh(x, -2, 0.5));
  expect(nn::Hardsigmoid(), "Hardsigmoid()", hardsigmoid(x));
  expect(nn::Hardswish(), "Hardswish()", hardswish(x));
  expect(nn::Softplus(2, 1), "Softplus(beta=2.0, threshold=1.0)", softplus(x, 2, 1));
  expect(nn::Softsign(), "Softsign()", softsign(x));
  expect(nn::Threshold(0.1, 20), "Threshold(threshold=0.1, value=20)", threshold(x, 0.1, 20));
  expect(nn::Hardshrink(), "Hardshrink(0.5)", hardshrink(x));
  expect(nn::Softshrink(0.3), "Softshrink(0.3)", softshrink(x, 0.3));
  expect(nn::Tanhshrink(), "Tanhshrink()", tanhshrink(x));
  expect(nn::GLU(1), "GLU(dim=1)", glu(x, 1));
  expect(nn::Softmax(1), "Softmax(dim=1)", x.softmax(1));
  expect(nn::Softmax2d(), "Softmax2d()", x.softmax(0));
  expect(nn::LogSoftmax(-1), "LogSoftmax(dim=-1)", x.log_softmax(-1));
  expect(nn::Softmin(1), "Softmin(dim=1)", softmin(x, 1));
  expect(nn::PReLU(4, 0.5), "PReLU(num_parameters=4)", leaky_relu(x, 0.5));

  const Tensor copy = x.clone();
  const nn::LeakyReLU in_place(0.5, true);
  CHECK(in_place(copy).is_same(copy));
  CHECK(to_string(in_place) == "LeakyReLU(negative_slope=0.5, inplace=True)");
  CHECK_ERROR(nn::Hardtanh(1, 1), "Hardtanh", "min_val");
  CHECK_ERROR(nn::Softmax2d()(x[0]), "Softmax2d", "[4, 3]");
}

TEST_CASE("convolution layers of each rank have PyTorch's weights, and pad by their mode") {
  manual_seed(1);
  const nn::Conv1d conv(1, 1, 2,
                        {.padding = "same", .dilation = 3, .bias = false, .padding_mode = "reflect"});
  CHECK(to_string(conv) ==
        "Conv1d(1, 1, kernel_size=(2,), stride=(1,), padding=same, dilation=(3,), bias=False, "
        "padding_mode=reflect)");
  conv.weight.detach().copy_(tensor({1.0, 10.0}));
  // The padded input is 2 1 2 3 4 3 2.
  expect_values(conv(tensor({1.0, 2.0, 3.0, 4.0}).unsqueeze(0))[0], {32, 41, 32, 23});
  const Tensor x = Random(1).dense({2, 4, 5, 6});
  const nn::Conv2d wrapped(4, 2, 3, {.padding = {2, 1}, .padding_mode = "circular"});
  expect_equal(wrapped(x), conv2d(pad(x, {1, 1, 2, 2}, "circular"), wrapped.weight, wrapped.bias));
  CHECK(described_state(nn::Conv3d(4, 6, {1, 2, 3}, {.groups = 2})) == "weight[6, 2, 1, 2, 3] bias[6]");

  const nn::ConvTranspose2d up(4, 50, 2, {.stride = 2, .padding = 1, .output_padding = {0, 1}, .groups = 2});
  CHECK(to_string(up) ==
        "ConvTranspose2d(4, 50, kernel_size=(2, 2), stride=(2, 2), padding=(1, 1), output_padding=(0, 1), "
        "groups=2)");
  CHECK(described_state(up) == "weight[4, 25, 2, 2] bias[50]");
  // Its fan-in is taken from the weight's second size, which counts outputs.
  CHECK(up.weight.abs().max().item<double>() == doctest::Approx(0.1).epsilon(0.002));
  expect_equal(up(x), conv_transpose2d(x, up.weight, up.bias, {2, 1, {0, 1}, 2}));
  expect_shape(up(x, {2, 50, 9, 10}), {2, 50, 9, 10});

  CHECK_ERROR(up(x, {10, 10}), "ConvTranspose2d", "axis 0", "between 8 and 9");
  CHECK_ERROR(nn::Conv1d(1, 1, {3, 3}), "Conv1d", "kernel_size", "[3, 3]");
  CHECK_ERROR(nn::Conv3d(1, 1, 3, {.padding_mode = "mirror"}), "Conv3d", "'replicate' or 'circular'",
              "mirror");
}

TEST_CASE("norm layers hold PyTorch's state, and use it by their mode") {
  const Tensor x = Random(1).dense({2, 4, 6});
  nn::BatchNorm1d batch(4, {.momentum = std::nullopt, .bias = false});
  CHECK(to_string(batch) ==
        "BatchNorm1d(4, eps=1e-05, momentum=None, affine=True, bias=False, track_running_stats=True)");
  batch(x);
  batch(x.select(2, 0));
  expect_close(batch.running_mean, (x.mean({0, 2}) + x.select(2, 0).mean(0)) / 2);

  CHECK(nn::InstanceNorm2d(4).state_dict().empty());
  nn::InstanceNorm1d instance(4, {.momentum = 1, .affine = true, .track_running_stats = true});
  CHECK(described_state(instance) ==
        "weight[4] bias[4] running_mean[4] running_var[4] num_batches_tracked[]");
  expect_equal(instance(x[0]), instance_norm(x.slice(0, 0, 1), {}, {}, instance.weight, instance.bias)[0]);
  instance.eval();
  expect_close(instance(x), (x - x[0].mean(1, true)) / (x[0].var(1, {.keepdim = true}) + 1e-5).sqrt(),
               Tolerance{1e-5, 1e-5});

  const nn::GroupNorm group(2, 4, {.eps = 0.5});
  CHECK(to_string(group) == "GroupNorm(2, 4, eps=0.5, affine=True, bias=True)");
  expect_equal(group(x), group_norm(x, 2, group.weight, group.bias, 0.5));
  const nn::RMSNorm root({6});
  CHECK(to_string(root) == "RMSNorm((6,), eps=None, elementwise_affine=True)");
  expect_equal(root(x), rms_norm(x, 6, root.weight));
  // The windows of squares are 0 1, 1 4 and 4 9.
  const nn::LocalResponseNorm local(2, {.alpha = 2, .beta = 1, .k = 3});
  expect_close(local(tensor({1.0, 2.0, 3.0}).view({1, 3, 1})).flatten(),
               tensor({1.0 / 4, 2.0 / 8, 3.0 / 16}));

  CHECK_ERROR(nn::BatchNorm3d(4)(x), "BatchNorm3d", "[N, 4, D, H, W]", "[2, 4, 6]");
  CHECK_ERROR(instance(x.transpose(1, 2)), "InstanceNorm1d", "[N, 4, L]", "[2, 6, 4]");
  CHECK_ERROR(nn::GroupNorm(3, 4), "GroupNorm", "3 and 4");
}

TEST_CASE("pooling, padding and reshaping layers pass their arguments on") {
  const Tensor row = tensor({3.0, 4.0, 0.0, 0.0}).view({1, 4});
  const auto expect = [&](const nn::Layer& layer, const char* printed, const NestedList& values) {
    CAPTURE(printed);
    CHECK(to_string(layer) == printed);
    expect_close(layer(row), tensor(values, {.dtype = float32}).unsqueeze(0));
  };
  expect(nn::MaxPool1d(2, {.stride = 1}),
         "MaxPool1d(kernel_size=2, stride=1, padding=0, dilation=1, ceil_mode=False)", {4, 4, 0});
  expect(nn::AvgPool1d(2), "AvgPool1d(kernel_size=(2,), stride=(2,), padding=(0,))", {3.5, 0});
  expect(nn::AdaptiveMaxPool1d(2), "AdaptiveMaxPool1d(output_size=2)", {4, 0});
  expect(nn::AdaptiveAvgPool1d(2), "AdaptiveAvgPool1d(output_size=2)", {3.5, 0});
  expect(nn::LPPool1d(2, 2), "LPPool1d(norm_type=2, kernel_size=2, stride=None, ceil_mode=False)", {5, 0});
  expect(nn::ZeroPad1d({1, -1}), "ZeroPad1d((1, -1))", {0, 3, 4, 0});
  expect(nn::ConstantPad1d(1, 2.5), "ConstantPad1d(padding=(1, 1), value=2.5)", {2.5, 3, 4, 0, 0, 2.5});
  expect(nn::ReflectionPad1d({1, 0}), "ReflectionPad1d((1, 0))", {4, 3, 4, 0, 0});
  expect(nn::ReplicationPad1d({1, 0}), "ReplicationPad1d((1, 0))", {3, 3, 4, 0, 0});
  expect(nn::CircularPad1d({0, 1}), "CircularPad1d((0, 1))", {3, 4, 0, 0, 3});
  expect_values(nn::MaxPool1d(2).forward_with_indices(row).indices[0], {1, 2});

  const Tensor x = Random(1).dense({2, 4, 4, 6});
  expect_shape(nn::MaxPool3d(2)(x), {2, 2, 2, 3});
  expect_equal(nn::Sequential(nn::PixelUnshuffle(2), nn::PixelShuffle(2))(x), x);
  expect_equal(nn::Sequential(nn::Unfold(2, {.stride = 2}), nn::Fold({4, 6}, 2, {.stride = 2}))(x), x);
  expect_equal(nn::ChannelShuffle(2)(x), channel_shuffle(x, 2));
  expect_shape(nn::Unflatten(-1, {2, -1})(x), {2, 4, 4, 2, 3});
  // The layer outlives the text of its mode.
  const nn::Upsample upsample({.scale_factor = {2}, .mode = std::string("nearest-exact")});
  CHECK(to_string(upsample) == "Upsample(scale_factor=2.0, mode='nearest-exact')");
  expect_shape(upsample(x), {2, 4, 8, 12});

  CHECK_ERROR(nn::ZeroPad2d({1, 2}), "ZeroPad2d", "one number or 4");
  CHECK_ERROR(nn::AvgPool3d({2, 2}), "AvgPool3d", "kernel_size");
  CHECK_ERROR(nn::Upsample({.mode = "bilinear"}), "Upsample", "size or scale_factor");
}

TEST_CASE("dropout by channel finds the channels with and without a batch") {
  manual_seed(1);
  const auto expect_channels = [](const nn::Layer& layer, const Dims& shape, std::int64_t channels) {
    const Tensor rows = layer(ones(shape)).view({channels, -1});
    expect_equal(rows, rows.slice(1, 0, 1).expand_as(rows));
    // Neighbouring channels of one sample differ.
    CHECK_FALSE(rows.slice(0, 0, 16).equal(rows.slice(0, 1, 17)));
  };
  expect_channels(nn::Dropout1d(), {32, 3}, 32);
  expect_channels(nn::Dropout2d(), {2, 32, 3}, 64);
  expect_channels(nn::Dropout3d(), {32, 2, 2, 2}, 32);
  CHECK(to_string(nn::Dropout2d(0.25, true)) == "Dropout2d(p=0.25, inplace=True)");
  CHECK_ERROR(nn::Dropout1d()(ones({3})), "Dropout1d", "[N, C, L]");
}

TEST_CASE("embedding and product layers pass their options on") {
  const Tensor table = tensor({{3.0, 4.0}, {1.0, 0.0}, {0.0, 2.0}});
  const auto words =
      nn::Embedding::from_pretrained(table.clone(), true, {.padding_idx = -1, .max_norm = 2.5});
  CHECK(to_string(words) == "Embedding(3, 2, padding_idx=2, max_norm=2.5)");
  CHECK_FALSE(words.weight.requires_grad());
  expect_close(words(tensor({0, 2})), tensor({{1.5, 2.0}, {0.0, 2.0}}));

  nn::EmbeddingBag bags(3, 2, {.mode = "sum", .padding_idx = 1});
  CHECK(to_string(bags) == "EmbeddingBag(3, 2, mode='sum', padding_idx=1)");
  bags.weight = table;
  expect_equal(bags(tensor({0, 1, 2, 2}), tensor({0, 3})), tensor({{3.0, 6.0}, {0.0, 2.0}}));

  CHECK(described_state(nn::Bilinear(2, 3, 4)) == "weight[4, 2, 3] bias[4]");
  expect_close(nn::CosineSimilarity(0)(table[0], table[1]), tensor(0.6));
  CHECK_ERROR(nn::EmbeddingBag(3, 2, {.mode = "min"}), "EmbeddingBag", "mode", "min");
  CHECK_ERROR(nn::Embedding::from_pretrained(table[0]), "from_pretrained", "matrix");
}

}  // namespace
}  // namespace kiln::test
