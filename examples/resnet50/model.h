#pragma once

// torchvision's ResNet-50, with its names for the state, so that it loads the same files.

#include <kiln/nn.h>

#include <cstdint>

namespace kiln::resnet50 {

/// Narrows to `width` channels, convolves, widens to four times as many, and adds the input.
class Bottleneck : public nn::Layer {
 public:
  Bottleneck(std::int64_t in_channels, std::int64_t width, std::int64_t stride);

  Tensor forward(const Tensor& input) const override;

  nn::Conv2d& conv1;
  nn::BatchNorm2d& bn1;
  nn::Conv2d& conv2;
  nn::BatchNorm2d& bn2;
  nn::Conv2d& conv3;
  nn::BatchNorm2d& bn3;
  /// A convolution and its batch norm where the block changes the shape, and otherwise empty.
  nn::Sequential& downsample;
};

/// From images [N, 3, H, W] to logits. Its weights are channels-last, and so then are its activations.
class ResNet50 : public nn::Layer {
 public:
  /// `width` is the stem's channels, to which all the others are in proportion.
  explicit ResNet50(std::int64_t classes = 1000, std::int64_t width = 64);

  Tensor forward(const Tensor& images) const override;

  nn::Conv2d& conv1;
  nn::BatchNorm2d& bn1;
  nn::MaxPool2d& maxpool;
  nn::Sequential& layer1;
  nn::Sequential& layer2;
  nn::Sequential& layer3;
  nn::Sequential& layer4;
  nn::Linear& fc;
};

}  // namespace kiln::resnet50
