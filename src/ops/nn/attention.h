#pragma once

#include "kiln/functional.h"

namespace kiln::ops {

/// What ATen's fused forms of attention add.
struct AttentionExtras {
  /// With `is_causal`, the last query sees the last key, instead of the first seeing only the first.
  bool aligns_ends = false;
  /// Unless null, receives that of each query's scores, with no history. It needs operands of four
  /// dimensions.
  Tensor* logsumexp = nullptr;
};

/// `scaled_dot_product_attention`, except that a mask and `is_causal` may both be given.
Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options,
              const AttentionExtras& extras);

}  // namespace kiln::ops
