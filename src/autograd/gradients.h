#pragma once

#include "autograd/tape.h"

namespace kiln::autograd {

/// The node that adds to a leaf's `grad` and calls its hooks. All uses of the leaf in one graph share it.
std::shared_ptr<Node> accumulator_of(const Tensor& leaf);

/// Gives a tensor the memory of `data`, in the way of `replace_data`, and that gradient.
void convert(const Tensor& tensor, const Tensor& data, const Tensor& gradient);

/// Applies a creation function's `requires_grad` option.
inline Tensor with_grad_option(Tensor tensor, const TensorOptions& options) {
  if (options.requires_grad) tensor.requires_grad_();
  return tensor;
}

}  // namespace kiln::autograd
