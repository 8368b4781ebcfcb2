#pragma once

// Pooling of images, as in `torch.nn.functional`. The functions are also visible as `kiln::NAME`.
//
// An input is [N, C, H, W] or [C, H, W], and the result is channels-last if the input is. A size is one
// number, or a pair for the height and the width.

#include <cstdint>
#include <optional>

#include "kiln/tensor.h"

namespace kiln {

struct MaxPool2dOptions {
  /// By default, the kernel's size.
  Dims stride{};
  Dims padding = 0;
  Dims dilation = 1;
  /// Keeps a last window that reaches past the padding.
  bool ceil_mode = false;
};

struct AvgPool2dOptions {
  /// By default, the kernel's size.
  Dims stride{};
  Dims padding = 0;
  bool ceil_mode = false;
  /// Whether the padding's zeros count in the divisor.
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override{};
};

namespace nn::functional {

/// NaN is greatest, and the first of equals gets the gradient.
KILN_API Tensor max_pool2d(const Tensor& input, const Dims& kernel_size,
                           const MaxPool2dOptions& options = {});
/// Python's `return_indices=True`: also each maximum's place in its image, as `row * W + column`.
KILN_API ValuesIndices max_pool2d_with_indices(const Tensor& input, const Dims& kernel_size,
                                               const MaxPool2dOptions& options = {});
KILN_API Tensor avg_pool2d(const Tensor& input, const Dims& kernel_size,
                           const AvgPool2dOptions& options = {});
KILN_API Tensor adaptive_avg_pool2d(const Tensor& input, const Dims& output_size);

}  // namespace nn::functional

using nn::functional::adaptive_avg_pool2d;
using nn::functional::avg_pool2d;
using nn::functional::max_pool2d;
using nn::functional::max_pool2d_with_indices;

}  // namespace kiln
