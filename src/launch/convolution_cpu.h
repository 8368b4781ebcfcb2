#pragma once

// Which of the CPU's convolution templates runs.

#include "launch/convolution.h"
#include "launch/convolution_template.h"

namespace kiln::launch {

// Every kernel that a pass may run on the CPU, as companions.
inline constexpr std::string_view cpu_forward_kernels =
    "conv2d.blocked(table {0}, table {0}, table {0}, table {0}, table {0})";
inline constexpr std::string_view cpu_input_gradient_kernels =
    "conv2d.blocked_input_gradient(table {0}, table {0}, table {0}, table {0}, table {0})";
inline constexpr std::string_view cpu_weight_gradient_kernels =
    "conv2d.blocked_weight_gradient(table {0}, table {0}, table {0}, table {0}, table {0})";

/// Than oneDNN.
bool cpu_template_is_quicker(const backend::Convolution& convolution);

void convolve_on_cpu(const backend::Convolution& convolution, const ConvolutionTensors& tensors,
                     const ConvolutionExtras& extras);

}  // namespace kiln::launch
