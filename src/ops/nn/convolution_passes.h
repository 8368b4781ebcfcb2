#pragma once

// The three passes of a convolution along one, two or three axes, all by way of the two-dimensional ones.

#include "backends/convolution.h"
#include "ops/nn/windows.h"

namespace kiln::ops {

/// The input is [batch, in_channels, pixels...] and the output [batch, out_channels, windows...].
struct ConvolutionPasses {
  OpName op;
  /// The last so many of `axes` exist.
  int rank = 2;
  bool channels_last = false;
  std::int64_t batch = 1;
  std::int64_t in_channels = 1;
  std::int64_t out_channels = 1;
  std::int64_t groups = 1;
  WindowAxis axes[3]{};

  WindowAxis& axis(int d) { return axes[3 - rank + d]; }

  /// Takes the operands as `launch::convolve` does, and gives a new tensor with no history. A bias has one
  /// element for each of the result's channels.
  Tensor run(backend::ConvolutionPass pass, const Tensor& first, const Tensor& second,
             const Tensor& bias = {}) const;
};

}  // namespace kiln::ops
