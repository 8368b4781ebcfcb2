#pragma once

// What topk does before it sorts.

#include <cstdint>

#include "core/tensor_impl.h"

namespace kiln::ops {

/// Contiguous, with rows along the last dimension.
struct Candidates {
  Tensor values;
  /// Of each value in its first row; undefined while none has been dropped.
  Tensor positions{};
};

/// Drops elements that cannot be among the first k of their sorted row, where that is quicker than sorting
/// them. The others stay in order.
Candidates candidates_for(OpName op, const Tensor& rows, std::int64_t k, bool descending);

}  // namespace kiln::ops
