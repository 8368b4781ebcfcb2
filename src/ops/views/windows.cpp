// The view of sliding windows, which may show an element many times.

#include "kiln/creation.h"
#include "ops/indexing/selection.h"
#include "ops/views/views.h"

namespace kiln {
namespace {

/// Each element gets the sum of its gradients in all the windows that hold it.
Tensor sum_windows(const Tensor& grad, const Dims& shape, int dim, std::int64_t step) {
  if (shape.empty()) return grad.sum();
  ops::Selection selection = ops::Selection::along(dim, grad.shape());
  selection.walks[shape.size()] = ops::Selection::by_index;
  const Tensor positions = ops::with_trailing_ones(
      "unfold", arange(0, shape[dim], 1, {.dtype = int64, .device = grad.device()}), shape.size() - dim - 1);
  return ops::spread_gradient(grad, shape, selection, {positions.unfold(0, grad.size(-1), step)});
}

}  // namespace

Tensor Tensor::unfold(std::int64_t dimension, std::int64_t size, std::int64_t step) const {
  constexpr OpName op = "unfold";
  const TensorImpl& self = impl(*this, op);
  const int dim = wrap_dim(op, dimension, self.rank());
  const std::int64_t length = size_at(self.shape, dim);
  if (size < 0 || size > length)
    fail(op, "the size must be from 0 to that of dimension {} of shape {}, got {}", dim, self.shape, size);
  if (step <= 0) fail(op, "the step must be positive, got {}", step);
  Dims shape = self.shape;
  Dims strides = self.strides;
  shape.push_back(size);
  strides.push_back(self.rank() == 0 ? 1 : self.strides[dim]);
  if (self.rank() > 0) {
    shape[dim] = (length - size) / step + 1;
    // A step past the end is never taken, and could overflow.
    strides[dim] *= std::min(step, std::max<std::int64_t>(length, 1 << 16));
  }
  return ops::view_of(
      op, *this, shape, strides, self.offset,
      [from = self.shape, dim, step](const Tensor& grad) { return sum_windows(grad, from, dim, step); });
}

}  // namespace kiln
