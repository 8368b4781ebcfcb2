#pragma once

// Convolution of images, as in `torch.nn.functional`. It is also visible as `kiln::conv2d`.

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln {

/// The zeros around an image: one number, a pair for the height and the width, "valid" for none, or "same"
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

/// `stride` and `dilation` are one number, or a pair for the height and the width.
struct Conv2dOptions {
  Dims stride = 1;
  ConvPadding padding{};
  Dims dilation = 1;
  /// Splits the channels into so many independent convolutions.
  std::int64_t groups = 1;
};

namespace nn::functional {

/// `input` is [N, C, H, W] or [C, H, W], `weight` is [O, C / groups, kH, kW], and `bias` is [O]. The result
/// is channels-last if the input or the weight is.
KILN_API Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                       const Conv2dOptions& options = {});

}  // namespace nn::functional

using nn::functional::conv2d;

}  // namespace kiln
