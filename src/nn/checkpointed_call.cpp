#include "nn/checkpointed_call.h"

#include <utility>

namespace kiln::nn {

CallTracer::CallTracer(CallTrace& trace, TensorList inputs, bool is_repeat, TapeObserver* enclosing)
    : trace_(trace), is_repeat_(is_repeat), enclosing_(enclosing) {
  for (const Tensor& input : inputs) {
    if (input.defined()) inputs_.insert(TensorImpl::of(input)->storage);
  }
}

void CallTracer::note_read(const TensorImpl& tensor) {
  if (enclosing_ != nullptr) enclosing_->note_read(tensor);
  Storage* storage = tensor.storage;
  if (made_.contains(storage) || inputs_.contains(storage) || trace_.outer.contains(storage)) return;
  storage->retain();
  OuterStorage& outer = trace_.outer[storage];
  outer = {
      .storage{storage, {}}, .version = storage->version(), .shape = tensor.shape, .dtype = tensor.dtype};
  // Afterwards, since it reads a view's base, which comes here again.
  outer.requires_grad = autograd::requires_grad(tensor);
}

void CallTracer::note_made(const Storage& storage) {
  if (enclosing_ != nullptr) enclosing_->note_made(storage);
  made_.insert(&storage);
}

void CallTracer::note_saved(const std::shared_ptr<autograd::Node>& node) {
  trace_.nodes.push_back(node);
  if (is_repeat_) trace_.saved.push_back(node->saved);
}

void CallTracer::note_write(OpName op, const Tensor& target, bool is_recorded) {
  const Storage* storage = impl(target).storage;
  if (made_.contains(storage)) return;
  if (inputs_.contains(storage) || is_recorded) {
    fail(op,
         "a checkpointed function cannot write to {}, since it is called again; clone the tensor, or use the "
         "out-of-place operation",
         is_recorded && !inputs_.contains(storage) ? "a tensor from outside it with gradients on"
                                                   : "its input");
  }
  if (enclosing_ != nullptr) enclosing_->note_write(op, target, is_recorded);
  OuterStorage& outer = trace_.outer.at(storage);
  if (std::exchange(outer.is_written, true) || is_repeat_) return;
  outer.elements = alias(op, target, {target.storage_numel()}, {1}, 0, target.dtype());
  outer.before = outer.elements.clone();
}

}  // namespace kiln::nn
