#pragma once

#include <kiln/kiln.h>

#include <functional>
#include <string>
#include <vector>

using kiln::Tensor;
using Work = std::function<Tensor()>;

struct Case {
  std::string group;
  std::string name;
  /// The least memory traffic, in matrices.
  int matrices;
  std::function<Work()> prepare;
};

/// Repeats `period` values on [-2, 2], the same in both libraries.
inline Tensor input(const kiln::Dims& shape, int period = 1021) {
  const Tensor result = kiln::empty(shape);
  result.view({-1}).copy_(kiln::arange(result.numel()).remainder(period));
  return result.mul_(4.0 / (period - 1)).sub_(2);
}
