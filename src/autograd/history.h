#pragma once

// How operations enter the gradient graph, and the one path that views and writes take.

#include "autograd/tape.h"
#include "kiln/autograd.h"

namespace kiln::autograd {

/// False for an undefined tensor, such as an absent bias.
inline bool needs_grad(const Tensor& tensor) { return tensor.defined() && requires_grad(impl(tensor)); }

/// Whether an operation on these inputs must be recorded.
template <class... Tensors>
bool tracks(const Tensors&... inputs) {
  return (needs_grad(inputs) || ...) && is_grad_enabled();
}
bool tracks_any(TensorList inputs);

/// Gives the outputs of float dtype their history; call it when `tracks`. Inputs and saved tensors may be
/// undefined. The derivative must not capture a tensor: `saved` keeps those, checks them and frees them.
void record(OpName op, TensorList inputs, TensorList outputs, TensorList saved, Derivative derivative);

/// Where the tensor's gradient goes. It leads nowhere when none is required.
Edge edge_of(const Tensor& tensor);

/// Without a node, the tensor leaves the graph.
void set_history(TensorImpl& tensor, Edge edge);

/// Every view is made here. The caller records it.
Tensor make_view(OpName op, const Tensor& source, const Dims& shape, const Dims& strides,
                 std::int64_t offset);

/// The gradient of an output, or zeros when it was not used.
Tensor grad_or_zeros(const Backward& backward, std::size_t output);

/// Every write to an existing tensor: make the operation's own checks, construct this, `keep` what backward
/// needs, launch, and `record` if it `tracks`.
class Write {
 public:
  /// What the kernel does with the target.
  enum class Pattern : std::uint8_t {
    elementwise,  // element i depends on element i of the sources, so a source may be the target itself
    scattered,    // no source may overlap the target
    constant,     // all elements get one value, so they may overlap each other
  };

  /// Refuses overlap and writes that autograd cannot follow, then counts the write. Sources may be null.
  Write(OpName op, const Tensor& target, std::span<const Tensor* const> sources,
        Pattern pattern = Pattern::elementwise);
  Write(OpName op, const Tensor& target, std::initializer_list<const Tensor*> sources = {},
        Pattern pattern = Pattern::elementwise)
      : Write(op, target, std::span(sources.begin(), sources.size()), pattern) {}

  bool tracks() const { return node_ != nullptr; }
  /// The tensor, or a copy when the write is about to change it.
  Tensor keep(const Tensor& tensor) const;
  /// The derivative's inputs are the target's old value and then the sources.
  void record(TensorList saved, Derivative derivative);

 private:
  const Tensor& target_;
  std::shared_ptr<Node> node_;
};

}  // namespace kiln::autograd

// What operations use at every turn.
namespace kiln::ops {

using autograd::Backward;
using autograd::Derivative;
using autograd::grad_or_zeros;
using autograd::Gradients;
using autograd::make_view;
using autograd::needs_grad;
using autograd::record;
using autograd::tracks;
using autograd::tracks_any;
using autograd::Write;

}  // namespace kiln::ops
