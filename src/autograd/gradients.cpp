// The public face of autograd: leaves, backward and grad.

#include "autograd/gradients.h"

#include "autograd/engine.h"
#include "autograd/history.h"
#include "autograd/hooks.h"
#include "core/handle_log.h"
#include "kiln/creation.h"

namespace kiln {
namespace {

using autograd::Meta;
using autograd::Port;

Tensor accumulate(const Tensor& a, const Tensor& b) {
  if (is_sole_owner(a)) return a.add_(b);
  return is_sole_owner(b) ? b.add_(a) : a.add(b);
}

Tensor conform(Tensor grad, const Port& port) {
  if (grad.shape() != port.shape) grad = grad.sum_to_size(port.shape);
  if (grad.dtype() != port.dtype || grad.device() != port.device) grad = grad.to(port.device, port.dtype);
  // A view would keep its base alive, and so hide that nothing else uses the memory.
  if (impl(grad).base.defined() || impl(grad).autograd) grad = alias(grad);
  return grad;
}

constexpr autograd::Arithmetic arithmetic{accumulate, conform};

/// A leaf's gradient has its own memory and the leaf's layout, which is what an optimizer's kernels want.
Tensor own_gradient(const Tensor& leaf, const Tensor& grad) {
  const Dims strides = strides_for("backward", leaf);
  // `Module::to` may have converted the leaf since the forward pass.
  bool same_layout = grad.dtype() == leaf.dtype() && grad.device() == leaf.device();
  for (int d = 0; d < strides.size(); ++d)
    same_layout &= leaf.shape()[d] == 1 || grad.stride()[d] == strides[d];
  if (same_layout && is_sole_owner(grad))
    return alias("backward", grad, leaf.shape(), strides, 0, leaf.dtype());
  return allocate_like(leaf, leaf.dtype()).copy_(grad);
}

void add_to_leaf(const Tensor& leaf, const Tensor& grad) {
  exempt_from_capture(leaf);
  Meta& meta = *autograd::find_meta(impl(leaf));
  std::unique_lock lock(meta.mutex);
  if (!meta.requires_grad) return;
  if (grad.shape() != leaf.shape()) {
    fail("backward",
         "a leaf had shape {} in the forward pass and has shape {} now; run the forward pass again",
         grad.shape(), leaf.shape());
  }
  if (HandleLog* log = HandleLog::of_thread()) log->note_gradient(leaf, meta.grad, true);
  autograd::watch_hooks(meta);
  if (meta.grad.defined()) {
    meta.grad.add_(grad.to(leaf.device()));
  } else {
    meta.grad = own_gradient(leaf, grad);
  }
  meta.was_grad_taken = false;
  const auto hooks = meta.hooks;
  lock.unlock();
  for (const auto& hook : hooks) hook->call(leaf);
}

autograd::Seed seed_for(OpName op, const Tensor& output, const Tensor& gradient) {
  const TensorImpl& self = impl(output, op);
  if (!autograd::requires_grad(self))
    fail(op, "the tensor does not require grad, so it has no graph to go back through");
  if (!gradient.defined()) {
    if (self.numel != 1)
      fail(op, "a tensor of shape {} is not a scalar, so its gradient must be given", self.shape);
    return {autograd::edge_of(output), ones_like(output)};
  }
  if (gradient.shape() != self.shape)
    fail(op, "the gradient has shape {} but the tensor has shape {}", gradient.shape(), self.shape);
  return {autograd::edge_of(output), gradient};
}

}  // namespace

std::shared_ptr<autograd::Node> autograd::accumulator_of(const Tensor& leaf) {
  Meta& meta = autograd::meta_of(impl(leaf));
  const std::lock_guard lock(meta.mutex);
  std::shared_ptr<autograd::Node> node = meta.accumulator.lock();
  if (node) return node;
  node = std::make_shared<autograd::Node>("accumulate_grad");
  node->outputs.push_back(autograd::port_of(impl(leaf)));
  node->hooks = meta.gradient_hooks;
  node->derivative = [leaf](const Backward& backward) {
    add_to_leaf(leaf, backward.grad());
    return Gradients{};
  };
  meta.accumulator = node;
  return node;
}

bool Tensor::requires_grad() const { return autograd::requires_grad(impl(*this, "requires_grad")); }

bool Tensor::is_leaf() const {
  return !requires_grad() || (impl_->autograd && autograd::find_meta(*impl_)->requires_grad);
}

Tensor Tensor::requires_grad_(bool requires_grad) const {
  constexpr OpName op = "requires_grad_";
  TensorImpl& self = impl(*this, op);
  if (!is_leaf()) {
    if (!requires_grad) fail(op, "only a leaf's flag can be turned off; use detach to leave the graph");
    return *this;
  }
  if (requires_grad && !is_floating_point())
    fail(op, "only a floating-point tensor can require grad, got {}", self.dtype);
  if (HandleLog* log = HandleLog::of_thread()) log->note_requires_grad_set(self);
  if (!requires_grad && !self.autograd) return *this;
  Meta& meta = autograd::meta_of(self);
  meta.requires_grad = requires_grad;
  if (requires_grad) {
    // A view that becomes a leaf is the root of its own views' gradients.
    autograd::set_history(self, {});
    self.base = Tensor();
    self.is_untracked_view = false;
  }
  return *this;
}

Tensor Tensor::grad() const {
  Meta* meta = autograd::find_meta(impl(*this, "grad"));
  if (meta == nullptr) return {};
  if (meta->retained) {
    const std::lock_guard lock(meta->retained->mutex);
    return meta->retained->grad;
  }
  const std::lock_guard lock(meta->mutex);
  meta->was_grad_taken = true;
  return meta->grad;
}

void Tensor::set_grad(const Tensor& grad) const {
  constexpr OpName op = "set_grad";
  TensorImpl& self = impl(*this, op);
  if (grad.is_same(*this)) fail(op, "a tensor cannot be its own gradient");
  if (grad.defined() &&
      (grad.shape() != self.shape || grad.dtype() != self.dtype || grad.device() != self.device)) {
    fail(op, "the gradient is {} {} on {} but the tensor is {} {} on {}", grad.dtype(), grad.shape(),
         grad.device(), self.dtype, self.shape, self.device);
  }
  Meta& meta = autograd::meta_of(self);
  const std::lock_guard lock(meta.retained ? meta.retained->mutex : meta.mutex);
  (meta.retained ? meta.retained->grad : meta.grad) = grad;
  meta.was_grad_taken = false;
}

void autograd::convert(const Tensor& tensor, const Tensor& data, const Tensor& gradient) {
  replace_data(tensor, data);
  Meta* meta = find_meta(impl(tensor));
  if (meta == nullptr) return;
  const std::lock_guard lock(meta->mutex);
  if (!meta->grad.is_same(gradient)) meta->grad = gradient;
  // The node that collects the gradient would convert it to the old shape, dtype and device.
  const std::shared_ptr<Node> node = meta->accumulator.lock();
  const auto is_as = [&](const Port& port) {
    return port.shape == data.shape() && port.dtype == data.dtype() && port.device == data.device();
  };
  if (node && !is_as(node->outputs[0])) meta->accumulator.reset();
}

void Tensor::set_data(const Tensor& other) const {
  constexpr OpName op = "set_data";
  const TensorImpl& self = impl(*this, op);
  const TensorImpl& source = impl(other, op);
  if (self.device == source.device && Placement::of(*this) == Placement::of(other)) return;
  if (requires_grad() && !other.is_floating_point())
    fail(op, "a tensor that requires grad must stay floating-point, got {}", source.dtype);
  if (!is_leaf()) {
    if (self.shape != source.shape || self.dtype != source.dtype || self.device != source.device) {
      fail(op,
           "the tensor is the result of {}, so it must stay {} {} on {}, got {} {} on {}; detach it first",
           grad_fn_name(), self.dtype, self.shape, self.device, source.dtype, source.shape, source.device);
    }
    // A view's history may rest on the base that it is about to lose.
    autograd::edge_of(*this);
  }
  const NoGradGuard no_grad;
  const Tensor gradient = grad();
  const bool keeps_gradient = gradient.defined() && self.shape == source.shape && other.is_floating_point();
  autograd::convert(*this, alias(other), keeps_gradient ? gradient.to(other) : Tensor());
}

std::string Tensor::grad_fn_name() const {
  if (is_leaf()) return {};
  // PyTorch's spelling: "masked_fill_" gives "MaskedFillBackward0".
  std::string name;
  bool starts_word = true;
  for (const char letter : autograd::edge_of(*this).node->name) {
    const bool raise = std::exchange(starts_word, letter == '_') && letter >= 'a' && letter <= 'z';
    if (letter != '_') name += raise ? static_cast<char>(letter - 'a' + 'A') : letter;
  }
  return name + "Backward0";
}

Tensor Tensor::detach() const { return alias(*this); }

void Tensor::backward(const Tensor& gradient, bool retain_graph) const {
  std::vector<autograd::Seed> seeds;
  seeds.push_back(seed_for("backward", *this, gradient));
  autograd::run_backward(std::move(seeds), std::nullopt, retain_graph, arithmetic);
}

std::vector<Tensor> autograd::grad(TensorList outputs, TensorList inputs, TensorList grad_outputs,
                                   bool retain_graph, bool allow_unused) {
  constexpr OpName op = "grad";
  if (inputs.empty()) fail(op, "there is no input to differentiate with respect to");
  if (!grad_outputs.empty() && grad_outputs.size() != outputs.size()) {
    fail(op, "got {} grad_outputs for {} outputs", grad_outputs.size(), outputs.size());
  }
  std::vector<Seed> seeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    seeds.push_back(seed_for(op, outputs[i], grad_outputs.empty() ? Tensor() : grad_outputs[i]));
  }
  std::vector<Edge> targets;
  for (const Tensor& input : inputs) {
    if (!input.requires_grad()) fail(op, "input {} does not require grad", targets.size());
    targets.push_back(autograd::edge_of(input));
    if (!input.is_leaf()) continue;
    Meta& meta = meta_of(impl(input));
    const std::lock_guard lock(meta.mutex);
    watch_hooks(meta);
  }
  Gradients grads = run_backward(std::move(seeds), std::move(targets), retain_graph, arithmetic);
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined() && !allow_unused)
      fail(op, "the outputs do not depend on input {}; pass allow_unused if that is meant", i);
  }
  return grads;
}

HookHandle register_post_accumulate_grad_hook(const Tensor& leaf, std::function<void(const Tensor&)> hook) {
  constexpr OpName op = "register_post_accumulate_grad_hook";
  if (!autograd::requires_grad(impl(leaf, op)) || !leaf.is_leaf())
    fail(op, "the tensor must be a leaf that requires grad");
  if (!hook) fail(op, "the hook is empty");
  Meta& meta = autograd::meta_of(impl(leaf));
  const std::lock_guard lock(meta.mutex);
  meta.hooks.push_back(std::make_shared<autograd::Hook>(autograd::Hook{std::move(hook)}));
  return HookHandle([leaf, &meta, added = std::weak_ptr(meta.hooks.back())] {
    const std::lock_guard removing(meta.mutex);
    std::erase(meta.hooks, added.lock());
  });
}

}  // namespace kiln
