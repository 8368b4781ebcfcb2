#pragma once

// ResNet-50 for inference.

#include <kiln/fuse.h>

#include <optional>
#include <vector>

#include "resnet50/model.h"

namespace kiln::resnet50 {

/// A copy of a model in eval mode, with each batch norm folded into its convolution. One kernel then follows
/// a convolution, and adds the bias and the residual and applies ReLU.
class FoldedResNet50 {
 public:
  /// It computes in `dtype`, on the model's device.
  explicit FoldedResNet50(const ResNet50& model, DType dtype = float32);

  /// From normalised images [N, 3, H, W] in its dtype.
  Tensor logits(const Tensor& images) const;
  /// From uint8 frames [N, H, W, 3] to the five likeliest classes and their probabilities, in float32.
  ValuesIndices top_five(const Tensor& frames) const;

 private:
  struct Convolution {
    Convolution(const nn::Conv2d& conv, const nn::BatchNorm2d& norm, DType dtype);
    /// Without the bias.
    Tensor operator()(const Tensor& input) const { return conv2d(input, weight, {}, options); }

    Tensor weight;
    /// [C, 1, 1], in float32.
    Tensor bias;
    Conv2dOptions options;
  };

  struct Block {
    Block(const Bottleneck& block, DType dtype);

    Convolution narrow;
    Convolution middle;
    /// Its bias includes the shortcut's.
    Convolution widen;
    std::optional<Convolution> shortcut;
  };

  // These compute in float32, and round once.
  Fused<Tensor, 3> normalize_;
  Fused<Tensor, 2> activate_;
  Fused<Tensor, 3> join_;

  Tensor pixel_mean_;
  Tensor pixel_deviation_;
  Convolution stem_;
  std::vector<Block> blocks_;
  Tensor fc_weight_;
  Tensor fc_bias_;
};

}  // namespace kiln::resnet50
