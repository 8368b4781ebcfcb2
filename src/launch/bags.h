#pragma once

// The CPU's kernels for bags of embeddings, which move whole rows in vectors.

#include "launch/call.h"

namespace kiln::launch {

struct BagOperands {
  const Tensor& weight;
  /// Each member's row of the weight, or -1 to leave it out.
  const Tensor& rows;
  /// Where each bag starts, and then where the last one ends.
  const Tensor& bounds;
  const Tensor& result;
  /// For a sum, each member's float64 factor. For a maximum, the rows that win are written here.
  const Tensor& scales_or_winners;
};

/// Returns false, and launches nothing, where a map over the result's elements serves as well.
bool try_bags_by_rows(const BagOperands& operands, bool is_maximum);

}  // namespace kiln::launch
