#pragma once

#include "ops/tensor/copies.h"

namespace kiln::ops {

/// The stride of a dimension of size 1 does not count.
inline bool has_strides(const TensorImpl& tensor, const Dims& strides) {
  for (int d = 0; d < tensor.rank(); ++d) {
    if (tensor.shape[d] != 1 && tensor.strides[d] != strides[d]) return false;
  }
  return true;
}

/// The tensor itself if its elements lie as these dense strides say, and otherwise a copy, with no history,
/// whose elements do.
inline Tensor restrided(Tensor tensor, const Dims& strides) {
  const TensorImpl& self = impl(tensor);
  if (has_strides(self, strides)) return tensor;
  Tensor copy = allocate_strided(self.shape, strides, self.dtype, self.device);
  copy_into(copy, tensor);
  return copy;
}

}  // namespace kiln::ops
