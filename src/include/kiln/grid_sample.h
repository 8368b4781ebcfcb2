#pragma once

// Sampling images and volumes at given places, as in `torch.nn.functional`. The functions are also visible as
// `kiln::NAME`. A place is (x, y) or (x, y, z), each from -1 at an axis's start to 1 at its end.

#include <string_view>

#include "kiln/tensor.h"

namespace kiln {

struct GridSampleOptions {
  /// "bilinear", "nearest" or, for images, "bicubic".
  std::string_view mode = "bilinear";
  /// What lies outside: "zeros", "border" or "reflection".
  std::string_view padding_mode = "zeros";
  /// Whether -1 and 1 are the centres of the outer pixels, and not their edges.
  bool align_corners = false;
};

namespace nn::functional {

/// [N, C, H, W] and a grid of [N, H', W', 2] give [N, C, H', W']; likewise with a depth and 3.
KILN_API Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options = {});
/// The grid of the affine maps `theta`, of shape [N, 2, 3] or [N, 3, 4], for a result of shape `size`.
KILN_API Tensor affine_grid(const Tensor& theta, const Dims& size, bool align_corners = false);

}  // namespace nn::functional

using nn::functional::affine_grid;
using nn::functional::grid_sample;

}  // namespace kiln
