#pragma once

// The tape: each recorded operation is a node with edges to the nodes that made its inputs.

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/tensor_impl.h"

namespace kiln::autograd {

struct GradientHooks;
struct Node;
struct RetainedGradient;

/// One output of a node. Without a node it leads nowhere: that input needs no gradient.
struct Edge {
  std::shared_ptr<Node> node;
  int output = 0;
};

/// What the gradient of an output must look like.
struct Port {
  Dims shape;
  DType dtype;
  Device device;
};

/// A tensor that backward needs. It is kept without its history, which could lead back to the node that holds
/// it.
struct Saved {
  Tensor tensor;
  std::uint64_t version = 0;
};

/// What a derivative is given.
struct Backward {
  const Node& node;
  /// One for each output; undefined for an output that was not used. A derivative may move from them.
  std::span<Tensor> grads;
  /// Whether each input's gradient is wanted.
  const std::vector<bool>& wanted;

  const Tensor& grad(std::size_t output = 0) const { return grads[output]; }
  bool needs(std::size_t input) const { return wanted[input]; }
  /// Refuses a tensor that has been overwritten. An undefined one comes back undefined.
  const Tensor& saved(std::size_t i) const;
};

/// One for each input, undefined where there is none. The engine sums away broadcasting and converts the
/// dtype.
using Gradients = std::vector<Tensor>;
using Derivative = std::function<Gradients(const Backward&)>;

struct Node {
  explicit Node(std::string_view operation);
  /// Takes a long chain apart in a loop, where member destructors would recurse.
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  std::string name;
  /// Later nodes run first.
  std::uint64_t sequence;
  std::vector<Edge> inputs;
  std::vector<Port> outputs;
  std::vector<Saved> saved;
  Derivative derivative;
  /// Null unless a user has put a hook on one of the outputs.
  std::shared_ptr<GradientHooks> hooks;
  bool is_freed = false;
};

struct Hook {
  std::function<void(const Tensor&)> call;
};

/// A tensor's part of the graph.
struct Meta : AutogradSlot {
  /// The operation that made the tensor; none for a leaf.
  Edge history;
  /// Counts the recorded writes to a base. A view holds the count that its own history assumes.
  std::uint64_t rewrites = 0;
  /// Stands in for `grad` after `retain_grad`.
  std::shared_ptr<RetainedGradient> retained;

  // For leaves. Threads may share one, so the mutex guards the members after it.
  bool requires_grad = false;
  std::mutex mutex;
  Tensor grad;
  /// Whether anything has asked for `grad` since it was last added to or set.
  bool was_grad_taken = false;
  std::weak_ptr<Node> accumulator;
  /// Those that see the gradient before it is added, and those that see the leaf afterwards.
  std::shared_ptr<GradientHooks> gradient_hooks;
  std::vector<std::shared_ptr<Hook>> hooks;
};

inline Meta* find_meta(const TensorImpl& tensor) { return static_cast<Meta*>(tensor.autograd.get()); }
Meta& meta_of(TensorImpl& tensor);

inline bool requires_grad(const TensorImpl& tensor) {
  const Meta* meta = find_meta(tensor);
  if (meta != nullptr && (meta->requires_grad || meta->history.node)) return true;
  return tensor.base.defined() && !tensor.is_untracked_view && requires_grad(impl(tensor.base));
}

Saved save(const Tensor& tensor);

inline Port port_of(const TensorImpl& tensor) { return {tensor.shape, tensor.dtype, tensor.device}; }

}  // namespace kiln::autograd
