#pragma once

#include "launch/rows.h"
#include "launch/steps/step.h"

namespace kiln::launch {

/// A call of `run_rows`.
class RowsWork final : public Work {
 public:
  enum Operand : std::uint8_t { input, result, grad, weight, bias, moments, targets, divisor };

  /// Returns false unless this thread is recording steps.
  static bool defer(RowOperation operation, const RowOperands& operands, int first, int last);

  RowsWork(RowOperation what, const RowOperands& operands, int first_dim, int last_dim)
      : operation(what),
        epsilon(operands.epsilon),
        ignore_index(operands.ignore_index),
        first(first_dim),
        last(last_dim) {}

  std::string name() const override { return full_name(row_definition(operation)); }
  void run(std::span<const Tensor> tensors) const override;
  Reach reach() const override;
  std::optional<Finished> begun(std::span<const Place> operands) const override;
  void run_with_prologue(std::span<const Tensor> tensors, const BoundLoop& prologue) const override;

  RowOperation operation;
  double epsilon;
  std::int64_t ignore_index;
  int first;
  int last;

 private:
  RowOperands operands_of(std::span<const Tensor> tensors) const;
};

}  // namespace kiln::launch
