#include "autograd/history.h"

#include <algorithm>

#include "autograd/gradients.h"
#include "autograd/hooks.h"
#include "autograd/strided_gradient.h"
#include "autograd/tape_observer.h"
#include "core/overlap.h"
#include "kiln/creation.h"

namespace kiln::autograd {
namespace {

std::uint64_t rewrites_of(const TensorImpl& tensor) {
  const Meta* meta = find_meta(tensor);
  return meta == nullptr ? 0 : meta->rewrites;
}

bool has_stale_history(const TensorImpl& view) {
  const Meta* meta = find_meta(view);
  return meta == nullptr || !meta->history.node || meta->rewrites != rewrites_of(impl(view.base));
}

/// The inputs' nodes are found first, since finding one may make it, and a node must be later than its
/// inputs'.
std::shared_ptr<Node> make_node(OpName op, std::vector<Edge> inputs) {
  auto node = std::make_shared<Node>(op);
  node->inputs = std::move(inputs);
  return node;
}

void check_base(OpName op, const TensorImpl& view) {
  if (!view.base.defined() || impl(view.base).storage == view.storage) return;
  fail(op,
       "cannot follow gradients through a view whose base has been given other memory by set_data or "
       "Module::to; take the view again");
}

/// After a recorded write to its base, a view's history is "these elements of the base".
void renew_history(TensorImpl& view) {
  check_base("backward", view);
  auto node = make_node("as_strided", {edge_of(view.base)});
  node->outputs.push_back(autograd::port_of(view));
  node->derivative = strided_derivative(geometry_of(view), geometry_of(impl(view.base)));
  set_history(view, {std::move(node), 0});
}

void fill_node(const std::shared_ptr<Node>& node, TensorList saved, Derivative derivative) {
  node->saved.reserve(saved.size());
  for (const Tensor& tensor : saved) node->saved.push_back(autograd::save(tensor));
  node->derivative = std::move(derivative);
  if (TapeObserver* observer = saved.empty() ? nullptr : TapeObserver::active()) observer->note_saved(node);
}

void check_overlap(OpName op, const TensorImpl& target, std::span<const Tensor* const> sources,
                   Write::Pattern pattern) {
  if (target.numel == 0) return;
  if (pattern != Write::Pattern::constant && overlaps_itself(target)) {
    fail(op, "elements of the target (shape {}, strides {}) overlap in memory; clone it first", target.shape,
         target.strides);
  }
  for (const Tensor* source : sources) {
    if (source == nullptr || !source->defined()) continue;
    const TensorImpl& input = impl(*source);
    if (pattern != Write::Pattern::scattered && same_elements(target, input)) continue;
    if (overlap(target, input)) {
      fail(op,
           "an input (shape {}, strides {}) overlaps the target (shape {}, strides {}) in memory; clone it "
           "first",
           input.shape, input.strides, target.shape, target.strides);
    }
  }
}

void check_history(OpName op, const TensorImpl& target) {
  check_base(op, target);
  const TensorImpl& root = target.base.defined() ? impl(target.base) : target;
  if (target.is_untracked_view) {
    fail(op,
         "the target is a view that was made with gradients off and is being written with them on; do both "
         "in one mode");
  }
  if (const Meta* meta = find_meta(root); meta != nullptr && meta->requires_grad) {
    fail(op,
         "the target is {} leaf that requires grad; use the out-of-place operation, or turn gradients off",
         target.base.defined() ? "a view of a" : "a");
  }
  if (overlaps_itself(root)) {
    fail(op,
         "cannot follow gradients through a write to a tensor whose elements overlap (shape {}, strides {}); "
         "clone it first",
         root.shape, root.strides);
  }
}

}  // namespace

void set_history(TensorImpl& tensor, Edge edge) {
  Meta& meta = meta_of(tensor);
  if (meta.retained) move_retained(meta, edge);
  meta.history = std::move(edge);
  if (tensor.base.defined()) meta.rewrites = rewrites_of(impl(tensor.base));
}

bool tracks_any(TensorList inputs) {
  return std::any_of(inputs.begin(), inputs.end(), needs_grad) && is_grad_enabled();
}

Edge edge_of(const Tensor& tensor) {
  if (!needs_grad(tensor)) return {};
  TensorImpl& self = impl(tensor);
  if (self.base.defined() && !self.is_untracked_view && has_stale_history(self)) renew_history(self);
  const Meta& meta = *find_meta(self);
  return meta.history.node ? meta.history : Edge{accumulator_of(tensor), 0};
}

void record(OpName op, TensorList inputs, TensorList outputs, TensorList saved, Derivative derivative) {
  std::vector<Edge> edges;
  edges.reserve(inputs.size());
  for (const Tensor& input : inputs) edges.push_back(edge_of(input));
  const std::shared_ptr<Node> node = make_node(op, std::move(edges));
  fill_node(node, saved, std::move(derivative));
  for (const Tensor& output : outputs) {
    TensorImpl& self = impl(output, op);
    if (is_floating_point(self.dtype)) set_history(self, {node, static_cast<int>(node->outputs.size())});
    node->outputs.push_back(autograd::port_of(self));
  }
}

Tensor make_view(OpName op, const Tensor& source, const Dims& shape, const Dims& strides,
                 std::int64_t offset) {
  const TensorImpl& parent = impl(source, op);
  Tensor result = alias(op, source, shape, strides, offset, parent.dtype);
  TensorImpl& view = impl(result);
  view.base = parent.base.defined() ? parent.base : source;
  view.is_untracked_view = parent.is_untracked_view || !is_grad_enabled();
  return result;
}

Tensor grad_or_zeros(const Backward& backward, std::size_t output) {
  if (backward.grad(output).defined()) return backward.grad(output);
  const autograd::Port& port = backward.node.outputs[output];
  return zeros(port.shape, {.dtype = port.dtype, .device = port.device});
}

Write::Write(OpName op, const Tensor& target, std::span<const Tensor* const> sources, Pattern pattern)
    : target_(target) {
  TensorImpl& self = impl(target, op);
  check_overlap(op, self, sources, pattern);

  const Tensor& root = self.base.defined() ? self.base : target;
  const auto has_grad = [](const Tensor* source) { return source != nullptr && needs_grad(*source); };
  const bool involves_grad = needs_grad(root) || std::any_of(sources.begin(), sources.end(), has_grad);
  if (involves_grad && is_floating_point(self.dtype) && is_grad_enabled()) {
    check_history(op, self);
    std::vector<Edge> edges{edge_of(root)};
    for (const Tensor* source : sources) edges.push_back(source == nullptr ? Edge{} : edge_of(*source));
    node_ = make_node(op, std::move(edges));
  }
  if (TapeObserver* observer = TapeObserver::active()) observer->note_write(op, target, tracks());
  // Before the launch, because one that meets an error in the data may have written a part.
  self.storage->bump_version();
}

Tensor Write::keep(const Tensor& tensor) const {
  return overlap(impl(target_), impl(tensor)) ? alias(tensor).clone() : tensor;
}

void Write::record(TensorList saved, Derivative derivative) {
  TensorImpl& self = impl(target_);
  TensorImpl& root = self.base.defined() ? impl(self.base) : self;
  if (self.base.defined())
    derivative = derivative_within_base(std::move(derivative), geometry_of(self), geometry_of(root));
  fill_node(node_, saved, std::move(derivative));
  node_->outputs.push_back(autograd::port_of(root));
  set_history(root, {std::move(node_), 0});
  ++meta_of(root).rewrites;
  if (self.base.defined()) renew_history(self);
}

}  // namespace kiln::autograd
