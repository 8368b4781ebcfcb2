#pragma once

// The GPU's convolution templates: their recipes and grids.

#include "launch/convolution_template.h"

namespace kiln::launch {

template <backend::ConvolutionPass Pass>
void build_cuda_convolution(RecipeBuilder& builder);

void convolve_on_cuda(const Definition& definition, const backend::Convolution& convolution,
                      const ConvolutionTensors& tensors);

}  // namespace kiln::launch
