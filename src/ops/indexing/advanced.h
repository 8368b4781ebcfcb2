#pragma once

// The part of square brackets that copies: what is left when integers and slices have made their view.

#include <vector>

#include "core/tensor_impl.h"

namespace kiln::ops {

/// Integer positions along `dim`, or a mask over the dimensions from `dim` on.
struct TensorIndex {
  int dim = 0;
  Tensor tensor;
};

/// PyTorch still reads uint8 as a mask.
inline bool is_mask(const Tensor& index) { return index.dtype() == bool_ || index.dtype() == uint8; }

/// There is at least one index, and they are in the order of their dimensions.
Tensor read_advanced(const Tensor& tensor, std::vector<TensorIndex> indices);
void write_advanced(const Tensor& target, std::vector<TensorIndex> indices, const Operand& value,
                    bool accumulate);

/// `value` without the leading dimensions of size 1 that `shape` lacks. Refuses one that does not then
/// broadcast.
Tensor fitted_value(Tensor value, const Dims& shape);

/// The row-major positions of the elements that are not zero. It waits for the stream.
Tensor nonzero_positions(OpName op, const Tensor& tensor);

}  // namespace kiln::ops
