#pragma once

// Gradients between two tensors of one storage, when all that is known is where their elements lie.

#include "autograd/tape.h"

namespace kiln::autograd {

struct StorageGeometry {
  Dims shape;
  Dims strides;
  std::int64_t offset;
};

inline StorageGeometry geometry_of(const TensorImpl& tensor) {
  return {tensor.shape, tensor.strides, tensor.offset};
}

/// Takes the view's gradient to the source's. Either may have elements that overlap.
Derivative strided_derivative(const StorageGeometry& view, const StorageGeometry& source);

/// Turns the derivative of a write to a view into that of a write to its base, of which the rest is
/// unchanged.
Derivative derivative_within_base(Derivative of_view, const StorageGeometry& view,
                                  const StorageGeometry& base);

}  // namespace kiln::autograd
