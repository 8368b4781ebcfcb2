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

/// Dense strides for a shape [N, C, ...].
inline Dims channel_strides(const Dims& shape, bool are_last) {
  if (!are_last) return contiguous_strides(shape);
  Dims moved = shape;
  moved.erase(1);
  moved.push_back(shape[1]);
  const Dims in_memory = contiguous_strides(moved);
  Dims strides(std::span(in_memory.data(), shape.size() - 1));
  strides.insert(1, 1);
  return strides;
}

/// Whether a batch of images or volumes has its channels last, so that a result should.
inline bool has_channels_last(const TensorImpl& tensor) {
  if (tensor.rank() == 4) return resembles_channels_last(tensor.shape, tensor.strides);
  return tensor.rank() == 5 && !is_contiguous(tensor.shape, tensor.strides) &&
         has_strides(tensor, channel_strides(tensor.shape, true));
}

/// Uninitialised, with the dtype and device of `model`.
inline Tensor allocate_channels(OpName op, const Dims& shape, bool are_last, const TensorImpl& model) {
  checked_numel(op, shape);
  return allocate_strided(shape, channel_strides(shape, are_last), model.dtype, model.device);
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
