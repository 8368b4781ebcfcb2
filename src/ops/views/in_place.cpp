// Views that a tensor becomes itself, as all its handles see it. No element is written.

#include "core/capture.h"
#include "ops/views/views.h"

namespace kiln {
namespace {

void check_replayable(OpName op, const TensorImpl& target) {
  const Capture* capture = Capture::active();
  if (capture == nullptr || capture->owns(*target.storage)) return;
  fail(op, "cannot be captured in a Graph, because a replay would not change the tensor again; use {}",
       op.substr(0, op.size() - 1));
}

/// A leaf has no history that could lead from its new shape to the one that a graph has seen.
void check_leaf(OpName op, autograd::Meta& meta) {
  const OpName plain = op.substr(0, op.size() - 1);
  if (meta.requires_grad && is_grad_enabled())
    fail(op, "the target is a leaf that requires grad; use {}, or turn gradients off", plain);
  const std::lock_guard lock(meta.mutex);
  if (!meta.accumulator.expired())
    fail(op, "the target is a leaf that a gradient graph still uses; use {}, or drop the graph first", plain);
}

template <class View>
Tensor become(OpName op, const Tensor& target, const View& view_of) {
  TensorImpl& self = impl(target, op);
  check_replayable(op, self);
  autograd::Meta* meta = autograd::find_meta(self);
  if (meta != nullptr) check_leaf(op, *meta);
  // Even with gradients off, a history must end in the tensor's present shape.
  const GradModeGuard recording(!target.is_leaf());
  const Tensor view = ops::on_behalf_of(op, [&] { return view_of(target); });
  if (!target.is_leaf()) autograd::set_history(self, autograd::edge_of(view));
  const Tensor grad = target.grad();
  const Tensor new_grad = grad.defined() ? view_of(grad).detach() : Tensor();
  self.shape = view.shape();
  self.strides = view.stride();
  if (grad.defined()) target.set_grad(new_grad);
  return target;
}

}  // namespace

Tensor Tensor::unsqueeze_(std::int64_t dim) const {
  return become("unsqueeze_", *this, [dim](const Tensor& tensor) { return tensor.unsqueeze(dim); });
}

Tensor Tensor::squeeze_() const {
  return become("squeeze_", *this, [](const Tensor& tensor) { return tensor.squeeze(); });
}

Tensor Tensor::squeeze_(const Dims& dim) const {
  return become("squeeze_", *this, [&dim](const Tensor& tensor) { return tensor.squeeze(dim); });
}

Tensor Tensor::transpose_(std::int64_t dim0, std::int64_t dim1) const {
  return become("transpose_", *this, [=](const Tensor& tensor) { return tensor.transpose(dim0, dim1); });
}

Tensor Tensor::t_() const {
  return become("t_", *this, [](const Tensor& tensor) { return tensor.t(); });
}

Tensor Tensor::detach_() const {
  TensorImpl& self = impl(*this, "detach_");
  if (requires_grad()) check_replayable("detach_", self);
  if (autograd::Meta* meta = autograd::find_meta(self)) {
    const std::lock_guard lock(meta->mutex);
    autograd::set_history(self, {});
    meta->requires_grad = false;
  }
  self.base = Tensor();
  self.is_untracked_view = false;
  return *this;
}

}  // namespace kiln
