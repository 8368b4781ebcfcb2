#pragma once

// Convolutions: whether a vendor's library or a template runs, and in which layout.

#include "backends/convolution.h"
#include "launch/call.h"

namespace kiln::launch {

/// The kernels of one pass.
struct ConvolutionKernels {
  /// One whose recipe `build_convolution` makes for that pass.
  const Definition& pass;
  const Definition& copy;
  const Definition& fill;
};

template <backend::ConvolutionPass Pass>
void build_convolution(RecipeBuilder& builder);

/// The pass's new tensor, in the convolution's format, from the other two in any layout: the input and the
/// weight; the output's gradient and the weight; or the output's gradient and the input. The first two
/// passes may have a dense bias, which joins each sum before that is rounded.
Tensor convolve(const ConvolutionKernels& kernels, backend::Convolution convolution, const Tensor& first,
                const Tensor& second, const Tensor& bias = {});

}  // namespace kiln::launch
