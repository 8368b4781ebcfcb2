#pragma once

// The sizes of a convolution, and convolutions by cuDNN, which is opened on first use.

#include <array>

#include "backends/backend.h"
#include "kiln/dtype.h"

namespace kiln::backend {

/// Which of the three tensors is computed from the other two.
enum class ConvolutionPass : std::uint8_t { forward, input_gradient, weight_gradient };

/// A height and a width.
using Extent = std::array<std::int64_t, 2>;

/// All that a plan depends on, whatever the device. The input is [batch, in_channels, input], the weight
/// [out_channels, in_channels / groups, kernel] and the output [batch, out_channels, output].
struct Convolution {
  ConvolutionPass pass = ConvolutionPass::forward;
  DType dtype = float32;
  /// All three tensors are dense: all channels-last, or all contiguous.
  bool channels_last = false;
  std::int64_t batch = 1;
  std::int64_t in_channels = 1;
  std::int64_t out_channels = 1;
  std::int64_t groups = 1;
  Extent input{1, 1};
  Extent kernel{1, 1};
  Extent output{1, 1};
  Extent stride{1, 1};
  /// The same on both sides.
  Extent padding{0, 0};
  Extent dilation{1, 1};
  /// Each sum starts from what the result already holds.
  bool accumulates = false;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the 0 that a comparison is tested against
  friend auto operator<=>(const Convolution&, const Convolution&) = default;
};

/// In a gradient's pass, `output` is the output's gradient, and the gradient is written in its tensor's
/// place.
struct ConvolutionData {
  void* input = nullptr;
  void* weight = nullptr;
  void* output = nullptr;
};

// `submit_convolution` is given no size of 0. It returns false, having submitted nothing, when the library is
// not installed or refuses this convolution.

namespace cuda {
bool submit_convolution(Stream& stream, const Convolution& convolution, const ConvolutionData& data);
}  // namespace cuda

}  // namespace kiln::backend
