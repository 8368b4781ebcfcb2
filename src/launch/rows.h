#pragma once

// Launching the operations of templates/rows.h, such as softmax.

#include "launch/call.h"

namespace kiln::launch {

/// Contiguous tensors. Those that the operation does not have are undefined.
struct RowOperands {
  Tensor input;
  Tensor grad{};
  Tensor weight{};
  Tensor bias{};
  /// Receives each row's mean, its reciprocal deviation, and what rounding the mean added to the results.
  Tensor moments{};
  double epsilon = 0;
};

/// `operation` is a struct of the template. With `has_inner`, dimensions may follow those of a row.
void build_rows(RecipeBuilder& builder, std::string_view operation, bool has_inner);

/// A row is the input's dimensions from `first` up to `last`, exclusive. The result is like the input.
Tensor run_rows(const Definition& definition, const RowOperands& operands, int first, int last);

}  // namespace kiln::launch
