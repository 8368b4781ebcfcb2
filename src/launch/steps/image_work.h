#pragma once

// Calls of launchers that take all their images in one format, contiguous or channels-last.

#include "launch/batch_norm.h"
#include "launch/pooling.h"
#include "launch/steps/step.h"

namespace kiln::launch {

/// A call of `run_batch_norm`.
class BatchNormWork final : public Work {
 public:
  /// The images come first.
  enum Operand : std::uint8_t {
    input,
    output,
    other,
    grad,
    masked,
    saved,
    weight,
    bias,
    running_mean,
    running_var,
    batches
  };

  /// Returns false unless this thread is recording steps.
  static bool defer(const Definition& definition, const NormOperands& operands);

  BatchNormWork(const Definition& kernel, const NormOperands& operands)
      : definition(kernel),
        options{.training = operands.training,
                .relu = operands.relu,
                .momentum = operands.momentum,
                .eps = operands.eps} {}

  std::string name() const override { return full_name(definition); }
  void run(std::span<const Tensor> tensors) const override;
  bool takes_either_format(int operand) const override { return operand < saved; }

  const Definition& definition;
  /// With no tensors.
  NormOperands options;
};

/// A call of `run_pooling`.
class PoolingWork final : public Work {
 public:
  static bool defer(const Definition& definition, const Pooling& pooling, const PoolOperands& operands);

  PoolingWork(const Definition& definition, const Pooling& pooling)
      : definition_(definition), pooling_(pooling) {}

  std::string name() const override { return full_name(definition_); }
  void run(std::span<const Tensor> tensors) const override;
  bool takes_either_format(int /*operand*/) const override { return pooling_.rank == 2; }

 private:
  const Definition& definition_;
  Pooling pooling_;
};

}  // namespace kiln::launch
