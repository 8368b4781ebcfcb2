#include "resnet50/folded.h"

#include <kiln/kiln.h>

#include <algorithm>

namespace kiln::resnet50 {
namespace {

/// From fractions of white to pixel values.
Tensor per_colour(const NestedList& fractions, Device device) {
  return tensor(fractions, {.device = device}) * 255;
}

}  // namespace

FoldedResNet50::Convolution::Convolution(const nn::Conv2d& conv, const nn::BatchNorm2d& norm, DType dtype)
    : options(conv.conv_options()) {
  const NoGradGuard no_grad;
  const Tensor scale = norm.weight / (norm.running_var + norm.options().eps).sqrt();
  weight = (conv.weight * scale.view({-1, 1, 1, 1})).to(dtype).contiguous(channels_last);
  bias = (norm.bias - norm.running_mean * scale).view({-1, 1, 1});
}

FoldedResNet50::Block::Block(const Bottleneck& block, DType dtype)
    : narrow(block.conv1, block.bn1, dtype),
      middle(block.conv2, block.bn2, dtype),
      widen(block.conv3, block.bn3, dtype) {
  if (block.downsample.empty()) return;
  shortcut.emplace(dynamic_cast<const nn::Conv2d&>(block.downsample[0]),
                   dynamic_cast<const nn::BatchNorm2d&>(block.downsample[1]), dtype);
  widen.bias += shortcut->bias;
}

FoldedResNet50::FoldedResNet50(const ResNet50& model, DType dtype)
    : normalize_(fuse(
          [=](auto pixel, auto mean, auto deviation) { return ((pixel - mean) / deviation).to(dtype); })),
      activate_(fuse([=](auto x, auto bias) { return relu(x + bias).to(dtype); })),
      join_(fuse([=](auto x, auto bias, auto residual) { return relu(x + bias + residual).to(dtype); })),
      // ImageNet's, with which timm and torchvision train.
      pixel_mean_(per_colour({0.485, 0.456, 0.406}, model.fc.weight.device())),
      pixel_deviation_(per_colour({0.229, 0.224, 0.225}, model.fc.weight.device())),
      stem_(model.conv1, model.bn1, dtype),
      fc_weight_(model.fc.weight.detach().to(dtype).clone()),
      fc_bias_(model.fc.bias.detach().to(dtype).clone()) {
  for (const nn::Sequential* layer : {&model.layer1, &model.layer2, &model.layer3, &model.layer4}) {
    for (std::int64_t i = 0; i < std::ssize(*layer); ++i)
      blocks_.emplace_back(dynamic_cast<const Bottleneck&>((*layer)[i]), dtype);
  }
}

Tensor FoldedResNet50::logits(const Tensor& images) const {
  // Neither the bias nor ReLU changes which pixel is greatest, so they can wait until there are a quarter as
  // many.
  Tensor x = activate_(max_pool2d(stem_(images), 3, {.stride = 2, .padding = 1}), stem_.bias);
  for (const Block& block : blocks_) {
    Tensor y = activate_(block.narrow(x), block.narrow.bias);
    y = activate_(block.middle(y), block.middle.bias);
    y = block.widen(y);
    x = join_(y, block.widen.bias, block.shortcut ? (*block.shortcut)(x) : x);
  }
  return linear(adaptive_avg_pool2d(x, 1).flatten(1), fc_weight_, fc_bias_);
}

ValuesIndices FoldedResNet50::top_five(const Tensor& frames) const {
  const Tensor scores = logits(normalize_(frames, pixel_mean_, pixel_deviation_).permute({0, 3, 1, 2}));
  return scores.softmax(1, float32).topk(std::min<std::int64_t>(5, scores.size(1)));
}

}  // namespace kiln::resnet50
