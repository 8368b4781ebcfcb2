#pragma once

#include "launch/rows.h"

namespace kiln::ops {

/// Runs a row operation into a new tensor like its input.
inline Tensor new_rows(launch::RowOperation operation, launch::RowOperands operands, int first, int last) {
  const TensorImpl& input = impl(operands.input);
  operands.result = allocate_strided(input.shape, contiguous_strides(input.shape), input.dtype, input.device);
  launch::run_rows(operation, operands, first, last);
  return std::move(operands.result);
}

}  // namespace kiln::ops
