#include "autograd/hooks.h"

#include "autograd/history.h"
#include "core/capture.h"

namespace kiln {
namespace autograd {

struct GradientHooks {
  struct Call {
    int output;
    std::function<Tensor(const Tensor&)> function;
    /// Differs for each hook, but is 0 for one that a captured step added.
    std::uint64_t mark;
  };

  /// The sum of the marks, which tells one set of hooks from another.
  std::uint64_t identity() {
    const std::lock_guard lock(mutex);
    std::uint64_t sum = 0;
    for (const auto& call : calls) sum += call->mark;
    return sum;
  }

  std::mutex mutex;
  std::vector<std::shared_ptr<const Call>> calls;
  std::vector<std::pair<int, std::weak_ptr<RetainedGradient>>> retained;
};

namespace {

const std::shared_ptr<GradientHooks>& made_if_absent(std::shared_ptr<GradientHooks>& hooks) {
  if (!hooks) hooks = std::make_shared<GradientHooks>();
  return hooks;
}

std::uint64_t next_hook_mark() {
  static constinit std::atomic<std::uint64_t> hooks_made{0};
  const std::uint64_t number = ++hooks_made;
  // Not linear, so that two sets do not have one sum.
  return Capture::active() != nullptr ? 0 : ((number * 0x9E3779B97F4A7C15) >> 24) * (2 * number + 1);
}

void replace_gradient(Tensor& grad, const Tensor& replacement) {
  if (!replacement.defined()) return;
  if (replacement.shape() != grad.shape() || replacement.dtype() != grad.dtype() ||
      replacement.device() != grad.device()) {
    fail("backward", "a hook was given a gradient of {} {} on {}, and returned {} {} on {}", grad.dtype(),
         grad.shape(), grad.device(), replacement.dtype(), replacement.shape(), replacement.device());
  }
  grad = alias(replacement);
}

void add_retained(RetainedGradient& retained, const Tensor& grad) {
  const std::lock_guard lock(retained.mutex);
  retained.grad = retained.grad.defined() ? retained.grad.add(grad) : grad.contiguous().clone();
}

}  // namespace

void run_hooks(const Node& node, std::span<Tensor> grads) {
  // Copies, since a hook may add and remove hooks.
  std::unique_lock lock(node.hooks->mutex);
  const auto calls = node.hooks->calls;
  const auto retained = node.hooks->retained;
  lock.unlock();
  for (const auto& call : calls) {
    Tensor& grad = grads[call->output];
    // The hook gets a handle of its own, on which `t_` or `requires_grad_` reaches nothing else.
    if (grad.defined()) replace_gradient(grad, call->function(alias(grad)));
  }
  for (const auto& [output, weak] : retained) {
    if (const auto holder = weak.lock(); holder && grads[output].defined())
      add_retained(*holder, grads[output]);
  }
}

void move_retained(Meta& meta, const Edge& history) {
  if (meta.history.node && meta.history.node->hooks) {
    GradientHooks& old = *meta.history.node->hooks;
    const std::lock_guard lock(old.mutex);
    std::erase_if(old.retained, [&](const auto& entry) { return entry.second.lock() == meta.retained; });
  }
  if (!history.node) {
    meta.grad = std::exchange(meta.retained, nullptr)->grad;
    return;
  }
  GradientHooks& hooks = *made_if_absent(history.node->hooks);
  const std::lock_guard lock(hooks.mutex);
  hooks.retained.emplace_back(history.output, meta.retained);
}

void watch_hooks(Meta& leaf) {
  Capture* capture = Capture::active();
  if (capture == nullptr) return;
  const std::uint64_t captured = made_if_absent(leaf.gradient_hooks)->identity();
  capture->conditions.emplace_back([weak = std::weak_ptr(leaf.gradient_hooks), captured](const Capture&) {
    if (const auto hooks = weak.lock(); hooks && hooks->identity() != captured) {
      fail("Graph::replay",
           "a leaf's gradient hook has been registered or removed since its backward pass was captured; "
           "capture the step again");
    }
  });
}

}  // namespace autograd

HookHandle Tensor::add_hook(std::function<Tensor(const Tensor&)> hook) const {
  using autograd::GradientHooks;
  constexpr OpName op = "register_hook";
  if (!autograd::requires_grad(impl(*this, op)))
    fail(op, "the tensor does not require grad, so no gradient will reach it");
  if (!hook) fail(op, "the hook is empty");
  const autograd::Edge edge = autograd::edge_of(*this);
  if (is_leaf()) {
    autograd::Meta& meta = autograd::meta_of(*impl_);
    const std::lock_guard lock(meta.mutex);
    edge.node->hooks = autograd::made_if_absent(meta.gradient_hooks);
  }
  const std::shared_ptr<GradientHooks> hooks = autograd::made_if_absent(edge.node->hooks);
  const auto call = std::make_shared<const GradientHooks::Call>(
      GradientHooks::Call{edge.output, std::move(hook), autograd::next_hook_mark()});
  const std::lock_guard lock(hooks->mutex);
  hooks->calls.push_back(call);
  return HookHandle([weak_hooks = std::weak_ptr(hooks), weak_call = std::weak_ptr(call)] {
    const auto removed = weak_call.lock();
    const auto list = weak_hooks.lock();
    if (!list) return;
    const std::lock_guard removing(list->mutex);
    std::erase(list->calls, removed);
  });
}

void Tensor::retain_grad() const {
  constexpr OpName op = "retain_grad";
  if (!autograd::requires_grad(impl(*this, op)))
    fail(op, "the tensor does not require grad, so no gradient will reach it");
  if (is_leaf() || retains_grad()) return;
  const autograd::Edge edge = autograd::edge_of(*this);
  autograd::Meta& meta = autograd::meta_of(*impl_);
  meta.retained = std::make_shared<autograd::RetainedGradient>();
  meta.retained->grad = std::exchange(meta.grad, Tensor());
  autograd::move_retained(meta, edge);
}

bool Tensor::retains_grad() const {
  const autograd::Meta* meta = autograd::find_meta(impl(*this, "retains_grad"));
  return meta != nullptr && meta->retained;
}

}  // namespace kiln
