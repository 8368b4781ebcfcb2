#pragma once

// The grids of the GPU's convolution templates.

#include "backends/convolution.h"
#include "launch/call.h"

namespace kiln::launch {

/// Into how many parts a weight gradient's sums are split, for a second launch to join; 1 for other passes.
/// It depends on the sizes alone, so every GPU adds in the same order.
std::int64_t cuda_depth_parts(const backend::Convolution& convolution);

Geometry cuda_convolution_geometry(const backend::Convolution& convolution);
Geometry cuda_thread_for_each(std::int64_t count);

void add_cuda_convolution_constants(jit::Recipe& recipe);

}  // namespace kiln::launch
