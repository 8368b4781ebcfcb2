#pragma once

// Convolutions: whether a vendor's library or a template runs, and in which layout.

#include "backends/convolution.h"
#include "launch/call.h"
#include "templates/arguments/epilogue.h"

namespace kiln::launch {

/// The kernels of one pass.
struct ConvolutionKernels {
  /// The `convolution_definition` of that pass.
  const Definition& pass;
  const Definition& copy;
  const Definition& fill;
  const Definition& add;
};

/// The definition that manifests name for a pass. It is the GPU's kernel, and the CPU's are its companions.
const Definition& convolution_definition(backend::ConvolutionPass pass);

/// What a schedule may add to a pass. A GPU ignores all of it.
struct ConvolutionExtras {
  /// For a forward pass whose result is channels-last. It follows the bias, and its columns are the channels.
  templates::Epilogue epilogue{};
  /// From `pack_convolution_weight`, for a convolution of the same `weight_form`.
  Tensor packed_weight{};
  /// Lets any pass use Winograd's transform, which rounds differently.
  bool allows_winograd = false;
};

/// Computes the pass's tensor into `result` from the other two: the input and the weight; the output's
/// gradient and the weight; or the output's gradient and the input. Each may have any strides, and is copied
/// if the kernel needs others. The first two passes may have a bias, which joins each sum before that is
/// rounded. Returns whether it applied the epilogue.
bool convolve(const ConvolutionKernels& kernels, backend::Convolution convolution, const Tensor& first,
              const Tensor& second, const Tensor& bias, const Tensor& result,
              const ConvolutionExtras& extras = {});

/// How the CPU's forward pass wants a weight. One packed copy serves every batch and image of the same form.
enum class WeightForm : std::uint8_t { plain, panels, channels, winograd_2x2, winograd_4x4 };

WeightForm weight_form(const backend::Convolution& convolution, bool allows_winograd);

/// The weight in that form. Undefined where there is nothing to gain, as on a GPU.
Tensor pack_convolution_weight(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                               const Tensor& weight, bool allows_winograd);

}  // namespace kiln::launch
