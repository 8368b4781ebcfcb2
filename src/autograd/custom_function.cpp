// User-defined autograd functions.

#include <algorithm>

#include "autograd/history.h"

namespace kiln::autograd {
namespace {

class Context final : public FunctionContext {
 public:
  explicit Context(std::vector<bool> wanted) : wanted_(std::move(wanted)) {}

  void save_for_backward(TensorList tensors) override { saved_.assign(tensors.begin(), tensors.end()); }
  std::vector<Tensor> saved_tensors() const override { return saved_; }
  bool needs_input_grad(std::size_t input) const override { return input < wanted_.size() && wanted_[input]; }

 private:
  std::vector<bool> wanted_;
  std::vector<Tensor> saved_;
};

Gradients run_derivative(const Function::Step& step, const Backward& backward) {
  const Node& node = backward.node;
  Context context(backward.wanted);
  std::vector<Tensor> saved;
  for (std::size_t i = 0; i < node.saved.size(); ++i) saved.push_back(backward.saved(i));
  context.save_for_backward(saved);
  Gradients given;
  for (std::size_t i = 0; i < node.outputs.size(); ++i) given.push_back(autograd::grad_or_zeros(backward, i));

  Gradients grads = step(context, given);
  if (grads.size() != node.inputs.size()) {
    fail(node.name, "backward returned {} gradients for {} inputs", grads.size(), node.inputs.size());
  }
  for (std::size_t i = 0; i < grads.size(); ++i) {
    if (!backward.needs(i) || !grads[i].defined()) continue;
    const Dims& shape = node.inputs[i].node->outputs[node.inputs[i].output].shape;
    if (!broadcasts_to(shape, grads[i].shape())) {
      fail(node.name, "backward returned shape {} for input {}, which has shape {}", grads[i].shape(), i,
           shape);
    }
  }
  return grads;
}

std::vector<std::uint64_t> tracked_versions(TensorList inputs) {
  std::vector<std::uint64_t> versions;
  for (const Tensor& input : inputs)
    versions.push_back(autograd::tracks(input) ? impl(input).storage->version() : 0);
  return versions;
}

}  // namespace

std::vector<Tensor> Function::apply(TensorList inputs) const {
  const OpName op = name.empty() ? OpName("Function") : OpName(name);
  if (!forward || !backward) fail(op, "both forward and backward must be set");
  std::vector<bool> wanted;
  for (const Tensor& input : inputs) wanted.push_back(autograd::tracks(input));
  Context context(wanted);
  const std::vector<std::uint64_t> versions = tracked_versions(inputs);
  std::vector<Tensor> outputs = [&] {
    const NoGradGuard no_grad;
    return forward(context, {inputs.begin(), inputs.end()});
  }();
  if (!autograd::tracks_any(inputs)) return outputs;
  if (tracked_versions(inputs) != versions)
    fail(op, "forward wrote to an input that requires grad; clone it first");

  for (Tensor& output : outputs) {
    if (!output.defined()) fail(op, "forward returned an undefined tensor");
    // The result gets a history of its own, which a later write to memory shared with an input would bypass.
    const bool is_shared = std::any_of(inputs.begin(), inputs.end(), [&](const Tensor& input) {
      return input.defined() && input.is_alias_of(output);
    });
    output = is_shared ? output.detach().clone() : output.detach();
  }
  autograd::record(op, inputs, outputs, context.saved_tensors(),
                   [step = backward](const Backward& given) { return run_derivative(step, given); });
  return outputs;
}

}  // namespace kiln::autograd
