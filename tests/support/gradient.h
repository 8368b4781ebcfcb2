#pragma once

#include <functional>
#include <vector>

#include "support/expect.h"

namespace kiln::test {

using Tensors = std::vector<Tensor>;

/// Compares `backward` with central differences, for every element of every float64 input. Other inputs are
/// passed through. The function gets fresh copies with the same strides; keep them small and away from kinks.
void expect_gradient(const std::function<Tensor(const Tensors&)>& function, const Tensors& inputs,
                     Tolerance tolerance = {1e-5, 1e-6}, Where where = Where());

}  // namespace kiln::test
