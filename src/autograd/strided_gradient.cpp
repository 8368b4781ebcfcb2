#include "autograd/strided_gradient.h"

#include <algorithm>

#include "core/overlap.h"
#include "core/promotion.h"
#include "kiln/creation.h"

namespace kiln::autograd {
namespace {

constexpr OpName op = "backward";

/// Zeros that stand for the part of a storage that two geometries cover.
class Scratch {
 public:
  Scratch(const StorageGeometry& a, const StorageGeometry& b, const Tensor& like)
      : first_(std::min(a.offset, b.offset)) {
    const std::int64_t end =
        std::max(a.offset + span_of(op, a.shape, a.strides), b.offset + span_of(op, b.shape, b.strides));
    memory_ = zeros(end - first_, {.dtype = like.dtype(), .device = like.device()});
  }

  Tensor at(const StorageGeometry& where) const {
    return alias(op, memory_, where.shape, where.strides, where.offset - first_, memory_.dtype());
  }

 private:
  std::int64_t first_;
  Tensor memory_;
};

/// `target += values`, where elements of the target that share an address get their sum.
void add_overlapping(const Tensor& target, const Tensor& values) {
  const TensorImpl& self = impl(target);
  if (!overlaps_itself(self)) {
    target.add_(values);
    return;
  }
  int shortest = -1;
  for (int d = 0; d < self.rank(); ++d) {
    if (self.shape[d] == 1) continue;
    if (self.strides[d] == 0) return add_overlapping(target.narrow(d, 0, 1), values.sum(d, true));
    if (shortest < 0 || self.shape[d] < self.shape[shortest]) shortest = d;
  }
  for (std::int64_t i = 0; i < self.shape[shortest]; ++i)
    add_overlapping(target.select(shortest, i), values.select(shortest, i));
}

}  // namespace

Derivative strided_derivative(const StorageGeometry& view, const StorageGeometry& source) {
  return [view, source](const Backward& backward) -> Gradients {
    // Sums in a half type would soon stop growing.
    const Tensor terms = backward.grad().to(compute_dtype(backward.grad().dtype()));
    const Scratch sums(view, source, terms);
    add_overlapping(sums.at(view), terms);
    const Tensor grad = sums.at(source);
    if (!overlaps_itself(impl(grad))) return {grad};
    // Elements of the source that share an address share its gradient equally.
    const Tensor counts = Scratch(view, source, grad).at(source);
    add_overlapping(counts, ones_like(grad));
    return {grad.div(counts)};
  };
}

Derivative derivative_within_base(Derivative of_view, const StorageGeometry& view,
                                  const StorageGeometry& base) {
  return [of_view = std::move(of_view), view, base](const Backward& backward) {
    const Scratch scratch(view, base, backward.grad());
    const Tensor whole = scratch.at(base).copy_(backward.grad());
    const Tensor part = scratch.at(view);
    Tensor part_grad = part.clone();
    Gradients grads = of_view({backward.node, {&part_grad, 1}, backward.wanted});
    grads.resize(backward.wanted.size());
    if (grads[0].defined()) {
      part.copy_(grads[0]);
    } else {
      part.zero_();
    }
    grads[0] = whole;
    return grads;
  };
}

}  // namespace kiln::autograd
