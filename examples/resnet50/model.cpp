#include "resnet50/model.h"

namespace kiln::resnet50 {
namespace {

constexpr std::int64_t expansion = 4;

nn::Conv2d convolution(std::int64_t in_channels, std::int64_t out_channels, std::int64_t size,
                       std::int64_t stride = 1) {
  nn::Conv2d conv(in_channels, out_channels, size, {.stride = stride, .padding = size / 2, .bias = false});
  nn::init::kaiming_normal_(conv.weight, {.mode = "fan_out", .nonlinearity = "relu"});
  conv.to(channels_last);
  return conv;
}

nn::BatchNorm2d norm_and_relu(std::int64_t channels) { return {channels, {.relu = true}}; }

nn::Sequential stage(std::int64_t in_channels, std::int64_t width, int blocks, std::int64_t stride) {
  nn::Sequential layers(Bottleneck(in_channels, width, stride));
  for (int i = 1; i < blocks; ++i) layers.append(Bottleneck(width * expansion, width, 1));
  return layers;
}

}  // namespace

Bottleneck::Bottleneck(std::int64_t in_channels, std::int64_t width, std::int64_t stride)
    : conv1(register_module("conv1", convolution(in_channels, width, 1))),
      bn1(register_module("bn1", norm_and_relu(width))),
      conv2(register_module("conv2", convolution(width, width, 3, stride))),
      bn2(register_module("bn2", norm_and_relu(width))),
      conv3(register_module("conv3", convolution(width, width * expansion, 1))),
      bn3(register_module("bn3", norm_and_relu(width * expansion))),
      downsample(register_module("downsample", nn::Sequential())) {
  if (stride == 1 && in_channels == width * expansion) return;
  downsample.append(convolution(in_channels, width * expansion, 1, stride));
  downsample.append(nn::BatchNorm2d(width * expansion));
}

Tensor Bottleneck::forward(const Tensor& input) const {
  const Tensor widened = conv3(bn2(conv2(bn1(conv1(input)))));
  return bn3(widened, downsample(input));
}

ResNet50::ResNet50(std::int64_t classes, std::int64_t width)
    : conv1(register_module("conv1", convolution(3, width, 7, 2))),
      bn1(register_module("bn1", norm_and_relu(width))),
      maxpool(register_module("maxpool", nn::MaxPool2d(3, {.stride = 2, .padding = 1}))),
      layer1(register_module("layer1", stage(width, width, 3, 1))),
      layer2(register_module("layer2", stage(4 * width, 2 * width, 4, 2))),
      layer3(register_module("layer3", stage(8 * width, 4 * width, 6, 2))),
      layer4(register_module("layer4", stage(16 * width, 8 * width, 3, 2))),
      fc(register_module("fc", nn::Linear(32 * width, classes))) {}

Tensor ResNet50::forward(const Tensor& images) const {
  Tensor x = maxpool(bn1(conv1(images)));
  for (const nn::Sequential* layer : {&layer1, &layer2, &layer3, &layer4}) x = layer->forward(x);
  return fc(adaptive_avg_pool2d(x, 1).flatten(1));
}

}  // namespace kiln::resnet50
