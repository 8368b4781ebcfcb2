#pragma once

// What the launchers of all convolution templates share.

#include "backends/convolution.h"
#include "launch/call.h"
#include "launch/cpu_features.h"
#include "templates/arguments/convolution.h"

namespace kiln::launch {

/// As `convolve` takes them. A template gets them dense and channels-last.
struct ConvolutionTensors {
  Tensor first;
  Tensor second;
  Tensor bias;
  Tensor result;
};

inline templates::ConvolutionArguments convolution_arguments(const backend::Convolution& c,
                                                             const ConvolutionTensors& tensors) {
  const auto extent = [](const backend::Extent& sizes) { return templates::Extent{sizes[0], sizes[1]}; };
  return {.batch = c.batch,
          .groups = c.groups,
          .in_channels = c.in_channels / c.groups,
          .out_channels = c.out_channels / c.groups,
          .input = extent(c.input),
          .kernel = extent(c.kernel),
          .output = extent(c.output),
          .stride = extent(c.stride),
          .padding = extent(c.padding),
          .dilation = extent(c.dilation),
          .has_bias = tensors.bias.defined(),
          .is_input_gradient = c.pass == backend::ConvolutionPass::input_gradient,
          .has_dot_instruction = cpu_features().has_pair_dot};
}

}  // namespace kiln::launch
