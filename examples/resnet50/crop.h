#pragma once

#include <kiln/tensor.h>

namespace kiln::resnet50 {

/// What timm does to a photo for resnet50.a1_in1k: a bicubic resize, as Pillow's, that leaves the shorter
/// side 235 pixels long, and then the central 224x224. From uint8 [H, W, 3] to uint8 [224, 224, 3].
Tensor central_crop(const Tensor& photo);

}  // namespace kiln::resnet50
