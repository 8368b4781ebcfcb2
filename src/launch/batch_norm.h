#pragma once

// Launching templates/batch_norm.h.

#include "launch/call.h"

namespace kiln::launch {

/// What one direction of batch norm reads and writes. Those that it does not have are undefined. The tensors
/// of the input's shape have the input's strides, which are contiguous or have the channels last.
struct NormOperands {
  Tensor input{};
  Tensor output{};
  /// [5, C] in the dtype of the computation: written forward, and read backward. Row 0 is the mean, and row 3
  /// the reciprocal deviation.
  Tensor saved{};
  /// Forward, the residual. Backward, the forward result where there was both a residual and ReLU.
  Tensor other{};
  /// Backward, these two receive their gradients.
  Tensor weight{};
  Tensor bias{};
  bool training = false;
  bool relu = false;

  // Forward only.
  Tensor running_mean{};
  Tensor running_var{};
  /// The kernel raises it when there is a momentum, and otherwise takes its reciprocal as the momentum.
  Tensor batches{};
  std::optional<double> momentum{};
  double eps = 0;

  // Backward only. With `other`, `masked` receives the residual's gradient. It or `output` may be `grad`.
  Tensor grad{};
  Tensor masked{};
};

void build_batch_norm(RecipeBuilder& builder, bool is_backward);

void run_batch_norm(const Definition& definition, const NormOperands& operands);

}  // namespace kiln::launch
