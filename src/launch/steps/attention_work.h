#pragma once

#include "launch/attention.h"
#include "launch/steps/step.h"

namespace kiln::launch {

/// A call of `attend` or of `attend_backward`.
class AttendWork final : public Work {
 public:
  enum Operand : std::uint8_t {
    query,
    key,
    value,
    mask,
    seed_word,
    offset_word,
    output,
    statistics,
    logsumexp,
    // Backward only.
    grad_output,
    grad_query,
    grad_key,
    grad_value,
    grad_mask,
  };

  /// Returns false unless this thread is recording steps. The last two are null forward.
  static bool defer(const Attention& attention, const AttentionResults& results,
                    const Tensor* grad_output = nullptr, const AttentionGradients* gradients = nullptr);

  AttendWork(const Attention& attention, bool backward);

  std::string name() const override { return is_backward ? "attention.backward" : "attention"; }
  void run(std::span<const Tensor> tensors) const override;
  double operations(std::span<const Place> operands) const override;
  bool takes_any_strides(int /*operand*/) const override { return true; }

  /// With no tensors.
  Attention options;
  bool is_backward;
};

}  // namespace kiln::launch
