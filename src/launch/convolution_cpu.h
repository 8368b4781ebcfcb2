#pragma once

// Which of the CPU's convolution templates runs.

#include "launch/convolution.h"
#include "launch/convolution_template.h"

namespace kiln::launch {

// Every kernel that a pass may run on the CPU, as companions.
inline constexpr std::string_view cpu_convolution_kernels =
    "conv2d.blocked(table {0}, table {0}, table {0}, table {0}, table {0})\n"
    "conv2d.depthwise(table {0}, table {0}, table {0}, table {0}, table {0})\n"
    "conv2d.winograd_2x2(table float32, table float32, table float32, table float32, table float32)\n"
    "conv2d.winograd_4x4(table float32, table float32, table float32, table float32, table float32)";
inline constexpr std::string_view cpu_weight_gradient_kernels =
    "conv2d.blocked_weight(table {0}, table {0}, table {0}, table {0}, table {0})\n"
    "conv2d.depthwise_weight(table {0}, table {0}, table {0}, table {0}, table {0})\n"
    "conv2d.winograd_weight(table float32, table float32, table float32, table float32, table float32)";

void convolve_on_cpu(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                     const ConvolutionTensors& tensors, const ConvolutionExtras& extras);

/// The weight is dense and channels-last.
Tensor pack_on_cpu(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                   const Tensor& weight, WeightForm form);

}  // namespace kiln::launch
