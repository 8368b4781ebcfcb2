#pragma once

// How the CPU's convolution templates block their loops and share out their work.

#include "backends/convolution.h"
#include "jit/recipe.h"
#include "templates/arguments/convolution.h"

namespace kiln::launch {

/// The kernel's share of the plan, and what the launch needs besides.
struct ConvolutionSharing : templates::Sharing {
  /// Of all tasks together.
  std::int64_t scratch_bytes = 0;
  double cycles = 0;

  std::int64_t tasks() const { return row_parts * column_parts * depth_parts; }
};

/// Than oneDNN.
bool cpu_template_is_quicker(const backend::Convolution& convolution);

ConvolutionSharing share_convolution(const backend::Convolution& convolution);

void add_cpu_convolution_constants(jit::Recipe& recipe);

}  // namespace kiln::launch
