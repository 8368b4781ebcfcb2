#pragma once

#include "kiln/autograd.h"

namespace kiln::nn {

inline void clear_gradient(const Tensor& parameter, bool set_to_none) {
  const Tensor gradient = parameter.grad();
  if (!gradient.defined()) return;
  if (set_to_none) return parameter.set_grad({});
  const NoGradGuard no_grad;
  gradient.zero_();
}

}  // namespace kiln::nn
