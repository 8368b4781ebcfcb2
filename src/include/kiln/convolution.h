#pragma once

// Convolution of sequences, images and volumes, as in `torch.nn.functional`. The convolutions are also
// visible as `kiln::NAME`. A size is one number, or one for each axis.

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln {

/// The zeros around an image: one number, one for each axis, "valid" for none, or "same"
/// for a result of the input's size.
class KILN_API ConvPadding {
 public:
  ConvPadding(int both = 0) : sizes_(both) {}
  ConvPadding(std::int64_t both) : sizes_(both) {}
  ConvPadding(std::initializer_list<std::int64_t> sizes) : sizes_(sizes) {}
  ConvPadding(const Dims& sizes) : sizes_(sizes) {}
  ConvPadding(std::string_view name);
  ConvPadding(const char* name) : ConvPadding(std::string_view(name)) {}

  bool is_same() const { return is_same_; }
  /// Zeros when it is "same".
  const Dims& sizes() const { return sizes_; }

 private:
  Dims sizes_ = 0;
  bool is_same_ = false;
};

struct Conv2dOptions {
  Dims stride = 1;
  ConvPadding padding{};
  Dims dilation = 1;
  /// Splits the channels into so many independent convolutions.
  std::int64_t groups = 1;
};

using Conv1dOptions = Conv2dOptions;
using Conv3dOptions = Conv2dOptions;

struct ConvTransposeOptions {
  Dims stride = 1;
  /// Taken off each side of the result.
  Dims padding = 0;
  /// Added to the end of each axis of the result. It is less than the stride or the dilation.
  Dims output_padding = 0;
  std::int64_t groups = 1;
  Dims dilation = 1;
};

struct UnfoldOptions {
  Dims dilation = 1;
  Dims padding = 0;
  Dims stride = 1;
};

using FoldOptions = UnfoldOptions;

namespace nn::functional {

/// `input` is [N, C, H, W] or [C, H, W], `weight` is [O, C / groups, kH, kW], and `bias` is [O]. The result
/// is channels-last if the input or the weight is.
KILN_API Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                       const Conv2dOptions& options = {});
/// The same with one axis, L, in the place of H and W. The result is contiguous.
KILN_API Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                       const Conv1dOptions& options = {});
/// The same with three: D, H and W.
KILN_API Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                       const Conv3dOptions& options = {});

// Each of these is the gradient of a convolution's input, so `weight` is [C, O / groups, ...].
KILN_API Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTransposeOptions& options = {});
KILN_API Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTransposeOptions& options = {});
KILN_API Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                                 const ConvTransposeOptions& options = {});

/// Makes a column of each window: [N, C, H, W] gives [N, C * kH * kW, windows]. N may be left out.
KILN_API Tensor unfold(const Tensor& input, const Dims& kernel_size, const UnfoldOptions& options = {});
/// Adds such columns up into images whose height and width are `output_size`.
KILN_API Tensor fold(const Tensor& input, const Dims& output_size, const Dims& kernel_size,
                     const FoldOptions& options = {});

}  // namespace nn::functional

using nn::functional::conv1d;
using nn::functional::conv2d;
using nn::functional::conv3d;
using nn::functional::conv_transpose1d;
using nn::functional::conv_transpose2d;
using nn::functional::conv_transpose3d;

}  // namespace kiln
