#pragma once

#include <cstddef>
#include <optional>

#include "kiln/autograd.h"

namespace kiln::nn {

inline void clear_gradient(const Tensor& parameter, bool set_to_none) {
  const Tensor gradient = parameter.grad();
  if (!gradient.defined()) return;
  if (set_to_none) return parameter.set_grad({});
  const NoGradGuard no_grad;
  gradient.zero_();
}

/// Tells this thread's capture, if it has one, that replays depend on the parameter's gradient, or on its
/// having none.
void note_captured_gradient(const Tensor& parameter);

/// The index, at least `first`, of a tensor that shares an element with an earlier one.
std::optional<std::size_t> find_overlap(TensorList tensors, std::size_t first = 0);

}  // namespace kiln::nn
