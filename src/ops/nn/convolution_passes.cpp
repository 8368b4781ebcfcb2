#include "ops/nn/convolution_passes.h"

#include "kiln/autograd.h"
#include "launch/steps/convolution_work.h"
#include "ops/elementwise/add.h"
#include "ops/nn/restride.h"

namespace kiln::ops {
namespace {

using backend::Convolution;
using backend::ConvolutionPass;

/// The pass over the height and the width alone.
Convolution planar_pass(const ConvolutionPasses& passes, ConvolutionPass pass, DType dtype) {
  const auto pair = [&](std::int64_t WindowAxis::*size) {
    return backend::Extent{passes.axes[1].*size, passes.axes[2].*size};
  };
  return {.pass = pass,
          .dtype = dtype,
          .channels_last = passes.channels_last,
          .batch = passes.batch,
          .in_channels = passes.in_channels,
          .out_channels = passes.out_channels,
          .groups = passes.groups,
          .input = pair(&WindowAxis::pixels),
          .kernel = pair(&WindowAxis::kernel),
          .output = pair(&WindowAxis::windows),
          .stride = pair(&WindowAxis::stride),
          .padding = pair(&WindowAxis::padding),
          .dilation = pair(&WindowAxis::dilation)};
}

Dims result_shape(const Convolution& c) {
  if (c.pass == ConvolutionPass::forward) return {c.batch, c.out_channels, c.output[0], c.output[1]};
  if (c.pass == ConvolutionPass::input_gradient) return {c.batch, c.in_channels, c.input[0], c.input[1]};
  return {c.out_channels, c.in_channels / c.groups, c.kernel[0], c.kernel[1]};
}

Tensor convolve_images(const Convolution& c, const Tensor& first, const Tensor& second, const Tensor& bias) {
  const launch::ConvolutionKernels kernels{launch::convolution_definition(c.pass), copy_definition,
                                           fill_definition, add_definition};
  const OpName op = kernels.pass.name;
  const Dims shape = result_shape(c);
  checked_numel(op, shape);
  const Dims strides = format_strides(op, shape, c.channels_last ? channels_last : contiguous_format);
  Tensor result = allocate_strided(shape, strides, c.dtype, first.device());
  if (!launch::ConvolutionWork::defer(kernels, c, first, second, bias, result))
    launch::convolve(kernels, c, first, second, bias, result);
  return result;
}

/// For each column of `list`, which is [taps, places], an image whose channels are those of all the slices
/// that the column names: [N, C, D, H, W] gives [N * places, groups * taps * C / groups, H, W].
Tensor stack_slices(const ConvolutionPasses& passes, const Tensor& volumes, const Tensor& list) {
  const TensorImpl& self = impl(volumes);
  const std::int64_t taps = list.size(0);
  const std::int64_t places = list.size(1);
  const std::int64_t channels = self.shape[1] / passes.groups;
  const Dims shape{checked_multiply(passes.op, self.shape[0], places),
                   checked_multiply(passes.op, self.shape[1], taps), self.shape[3], self.shape[4]};
  Tensor images = allocate_channels(passes.op, shape, passes.channels_last, self);
  const Dims& from = self.strides;
  const Dims& to = images.stride();
  const ListedCopy copy{
      {self.shape[0], passes.groups, taps, places, channels, shape[2], shape[3]},
      {from[0], channels * from[1], 0, 0, from[1], from[3], from[4]},
      {places * to[0], taps * channels * to[1], channels * to[1], to[0], to[1], to[2], to[3]}};
  copy.run(volumes, {list.view({taps, places, 1, 1, 1})}, images);
  return images;
}

/// The depth's taps become channels and its places samples, so each sum is whole before it is rounded.
Tensor convolve_volumes(const ConvolutionPasses& passes, Convolution c, const Tensor& first,
                        const Tensor& second, const Tensor& bias) {
  const WindowAxis& depth = passes.axes[0];
  const Device device = first.device();
  const auto stack_input = [&](const Tensor& input) {
    Tensor images = stack_slices(passes, input, list_pixels(passes.op, depth, input.stride(2), device));
    c.batch = images.size(0);
    c.in_channels = images.size(1);
    return images;
  };
  Tensor result;
  if (c.pass == ConvolutionPass::forward) {
    const Tensor images = stack_input(first);
    result = convolve_images(c, images, second.transpose(1, 2).flatten(1, 2), bias)
                 .unflatten(0, {passes.batch, depth.windows});
  } else if (c.pass == ConvolutionPass::weight_gradient) {
    const Tensor images = stack_input(second);
    result = convolve_images(c, first.transpose(1, 2).flatten(0, 1), images, bias)
                 .unflatten(1, {depth.kernel, passes.in_channels / c.groups});
  } else {
    const Tensor images =
        stack_slices(passes, first, list_taps(passes.op, depth, first.stride(2), 0, true, device));
    const Tensor filters =
        second.unflatten(0, {c.groups, c.out_channels / c.groups}).movedim(3, 1).flatten(0, 2);
    c.batch = images.size(0);
    c.out_channels = images.size(1);
    result = convolve_images(c, images, filters, bias).unflatten(0, {passes.batch, depth.pixels});
  }
  result = result.transpose(1, 2);
  return alias(restrided(result, channel_strides(result.shape(), c.channels_last)));
}

}  // namespace

Tensor ConvolutionPasses::run(ConvolutionPass pass, const Tensor& first, const Tensor& second,
                              const Tensor& bias) const {
  const NoGradGuard no_grad;
  const Convolution planar = planar_pass(*this, pass, first.dtype());
  if (rank == 2) return convolve_images(planar, first, second, bias);
  if (rank == 3) return convolve_volumes(*this, planar, first, second, bias);
  return alias(convolve_images(planar, first.unsqueeze(2), second.unsqueeze(2), bias).squeeze(2));
}

}  // namespace kiln::ops
