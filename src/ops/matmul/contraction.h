#pragma once

// Sums of products over labelled dimensions, which einsum and tensordot are notations for.

#include <vector>

#include "core/tensor_impl.h"

namespace kiln::ops {

/// Labels are below this: the letters, and the dimensions that an ellipsis may stand for.
inline constexpr int label_count = 64;

/// A tensor with a label for each dimension. A label that is repeated takes the diagonal.
struct LabelledTensor {
  Tensor tensor;
  Dims labels;
};

/// The product of the terms, summed over the labels that `output` lacks. The caller has checked that the
/// sizes of each label broadcast, and that `output` has each of its labels once. `path` is as for `einsum`.
Tensor contract(OpName op, std::vector<LabelledTensor> terms, const Dims& output,
                List<std::int64_t> path = {});

}  // namespace kiln::ops
