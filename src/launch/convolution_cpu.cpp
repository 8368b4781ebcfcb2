#include "launch/convolution_cpu.h"

#include "launch/convolution_methods.h"

namespace kiln::launch {

WeightForm weight_form(const backend::Convolution& convolution, bool allows_winograd) {
  if (suits_depthwise(convolution)) return WeightForm::channels;
  return allows_winograd ? winograd_form(convolution, true) : WeightForm::panels;
}

Tensor pack_on_cpu(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                   const Tensor& weight, WeightForm form) {
  if (form == WeightForm::channels) return pack_depthwise(kernels, convolution, weight);
  if (form == WeightForm::panels) return pack_blocked(convolution, weight);
  return pack_winograd(convolution, weight, form);
}

void convolve_on_cpu(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                     const ConvolutionTensors& tensors, const ConvolutionExtras& extras) {
  CpuConvolution pass{convolution, tensors, convolution_arguments(convolution, tensors)};
  pass.arguments.epilogue = extras.epilogue;
  const bool is_packed = extras.packed_weight.defined();
  if (is_packed) pass.tensors.second = extras.packed_weight;

  WeightForm form = WeightForm::panels;
  if (suits_depthwise(convolution)) {
    form = WeightForm::channels;
  } else if (extras.allows_winograd) {
    form = winograd_form(convolution, is_packed);
  }
  if (convolution.pass == backend::ConvolutionPass::weight_gradient) {
    if (form == WeightForm::channels) return run_depthwise_weight(kernels, pass);
    return form == WeightForm::panels ? run_blocked_weight(pass) : run_winograd_weight(pass);
  }
  // Only the blocked product can pack as it goes.
  if (form == WeightForm::panels) return run_blocked(pass, is_packed);
  if (!is_packed) pass.tensors.second = pack_on_cpu(kernels, convolution, tensors.second, form);
  if (form == WeightForm::channels) return run_depthwise(kernels, pass);
  run_winograd(pass, form);
}

}  // namespace kiln::launch
