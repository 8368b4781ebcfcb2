#pragma once

// Pooling of sequences, images and volumes, as in `torch.nn.functional`. The functions are also visible as
// `kiln::NAME`.
//
// An input is [N, C] or [C] followed by [L], [H, W] or [D, H, W], and the result is channels-last if a batch
// of images or volumes is. A size is one number, or one for each axis.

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

using MaxPool1dOptions = MaxPool2dOptions;
using MaxPool3dOptions = MaxPool2dOptions;
using AvgPool1dOptions = AvgPool2dOptions;
using AvgPool3dOptions = AvgPool2dOptions;

namespace nn::functional {

// NaN is greatest, and the first of equals gets the gradient.
KILN_API Tensor max_pool1d(const Tensor& input, const Dims& kernel_size,
                           const MaxPool1dOptions& options = {});
KILN_API Tensor max_pool2d(const Tensor& input, const Dims& kernel_size,
                           const MaxPool2dOptions& options = {});
KILN_API Tensor max_pool3d(const Tensor& input, const Dims& kernel_size,
                           const MaxPool3dOptions& options = {});

// Python's `return_indices=True`: also each maximum's place in its channel, such as `row * W + column`.
KILN_API ValuesIndices max_pool1d_with_indices(const Tensor& input, const Dims& kernel_size,
                                               const MaxPool1dOptions& options = {});
KILN_API ValuesIndices max_pool2d_with_indices(const Tensor& input, const Dims& kernel_size,
                                               const MaxPool2dOptions& options = {});
KILN_API ValuesIndices max_pool3d_with_indices(const Tensor& input, const Dims& kernel_size,
                                               const MaxPool3dOptions& options = {});

KILN_API Tensor avg_pool1d(const Tensor& input, const Dims& kernel_size,
                           const AvgPool1dOptions& options = {});
KILN_API Tensor avg_pool2d(const Tensor& input, const Dims& kernel_size,
                           const AvgPool2dOptions& options = {});
KILN_API Tensor avg_pool3d(const Tensor& input, const Dims& kernel_size,
                           const AvgPool3dOptions& options = {});

// These choose the windows that give a result of `output_size`.
KILN_API Tensor adaptive_avg_pool1d(const Tensor& input, const Dims& output_size);
KILN_API Tensor adaptive_avg_pool2d(const Tensor& input, const Dims& output_size);
KILN_API Tensor adaptive_avg_pool3d(const Tensor& input, const Dims& output_size);

KILN_API Tensor adaptive_max_pool1d(const Tensor& input, const Dims& output_size);
KILN_API Tensor adaptive_max_pool2d(const Tensor& input, const Dims& output_size);
KILN_API Tensor adaptive_max_pool3d(const Tensor& input, const Dims& output_size);

KILN_API ValuesIndices adaptive_max_pool1d_with_indices(const Tensor& input, const Dims& output_size);
KILN_API ValuesIndices adaptive_max_pool2d_with_indices(const Tensor& input, const Dims& output_size);
KILN_API ValuesIndices adaptive_max_pool3d_with_indices(const Tensor& input, const Dims& output_size);

}  // namespace nn::functional

using nn::functional::adaptive_avg_pool1d;
using nn::functional::adaptive_avg_pool2d;
using nn::functional::adaptive_avg_pool3d;
using nn::functional::adaptive_max_pool1d;
using nn::functional::adaptive_max_pool1d_with_indices;
using nn::functional::adaptive_max_pool2d;
using nn::functional::adaptive_max_pool2d_with_indices;
using nn::functional::adaptive_max_pool3d;
using nn::functional::adaptive_max_pool3d_with_indices;
using nn::functional::avg_pool1d;
using nn::functional::avg_pool2d;
using nn::functional::avg_pool3d;
using nn::functional::max_pool1d;
using nn::functional::max_pool1d_with_indices;
using nn::functional::max_pool2d;
using nn::functional::max_pool2d_with_indices;
using nn::functional::max_pool3d;
using nn::functional::max_pool3d_with_indices;

}  // namespace kiln
