#pragma once

#include "ops/indexing/selection.h"

namespace kiln::ops {

/// The arguments of any scatter along one dimension.
struct Scatter {
  Selection selection;
  Tensor index;
  /// The corner of `src` that the index covers; undefined if `src` is a number.
  Tensor values;
};

Scatter checked_scatter(OpName op, const Tensor& target, std::int64_t dim, const Tensor& index,
                        const Operand& src);

}  // namespace kiln::ops
