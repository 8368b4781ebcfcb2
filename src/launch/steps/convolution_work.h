#pragma once

#include "launch/convolution.h"
#include "launch/steps/step.h"

namespace kiln::launch {

/// A call of `convolve`.
class ConvolutionWork final : public Work {
 public:
  enum Operand : std::uint8_t { first, second, bias, result };

  /// Returns false unless this thread is recording steps.
  static bool defer(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                    const Tensor& first, const Tensor& second, const Tensor& bias, const Tensor& result);

  ConvolutionWork(const ConvolutionKernels& with, const backend::Convolution& sizes, bool with_tf32)
      : kernels(with), convolution(sizes), allows_tf32(with_tf32) {}

  std::string name() const override { return (is_packed ? "packed " : "") + full_name(kernels.pass); }
  void run(std::span<const Tensor> tensors) const override { run_with_epilogue(tensors, {}); }
  double operations(std::span<const Place> operands) const override;
  bool takes_either_format(int operand) const override;
  std::optional<Finished> finished(std::span<const Place> operands) const override;
  bool run_with_epilogue(std::span<const Tensor> tensors, const templates::Epilogue& epilogue) const override;

  bool is_forward() const { return convolution.pass == backend::ConvolutionPass::forward; }

  ConvolutionKernels kernels;
  backend::Convolution convolution;
  bool allows_tf32;
  bool allows_winograd = false;
  /// Then the operand `second` is what `pack_convolution_weight` made.
  bool is_packed = false;
};

}  // namespace kiln::launch
