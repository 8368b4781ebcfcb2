#include "launch/steps/convolution_work.h"

#include "backends/cuda/tf32.h"
#include "kiln/cudnn.h"
#include "launch/steps/recording.h"

namespace kiln::launch {

bool ConvolutionWork::defer(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                            const Tensor& first, const Tensor& second, const Tensor& bias,
                            const Tensor& result) {
  Recording* recording = Recording::keeping();
  if (recording == nullptr) return false;
  const Given tensors[] = {first, second, bias, written(result)};
  recording->add(
      std::make_shared<ConvolutionWork>(kernels, convolution, result.is_cuda() && cudnn_allow_tf32()),
      tensors);
  return true;
}

double ConvolutionWork::operations(std::span<const Place> /*operands*/) const {
  const backend::Convolution& c = convolution;
  const std::int64_t depth = c.kernel[0] * c.kernel[1] * (c.in_channels / c.groups);
  return 2 * static_cast<double>(c.batch * c.output[0] * c.output[1] * c.out_channels) *
         static_cast<double>(depth);
}

bool ConvolutionWork::takes_either_format(int operand) const {
  return operand == first ||
         operand == (convolution.pass == backend::ConvolutionPass::weight_gradient ? second : result);
}

std::optional<Work::Finished> ConvolutionWork::finished(std::span<const Place> operands) const {
  const Place& place = operands[result];
  if (!is_forward() || !is_channels_last(place.shape, place.strides)) return std::nullopt;
  return Finished{result, convolution.out_channels};
}

bool ConvolutionWork::run_with_epilogue(std::span<const Tensor> tensors,
                                        const templates::Epilogue& epilogue) const {
  const backend::cuda::Tf32Guard tf32(allows_tf32);
  backend::Convolution own = convolution;
  // The layout pass may have changed the images' format, and a weight's gradient is not one of them.
  const TensorImpl& images = impl(tensors[first]);
  own.channels_last |=
      !is_contiguous(images.shape, images.strides) && is_channels_last(images.shape, images.strides);
  return convolve(kernels, own, tensors[first], tensors[second], tensors[bias], tensors[result],
                  {epilogue, is_packed ? tensors[second] : Tensor(), allows_winograd});
}

}  // namespace kiln::launch
