#pragma once

// What the files of layers share.

#include <cmath>

#include "core/errors.h"
#include "kiln/creation.h"
#include "kiln/init.h"
#include "kiln/layers.h"

namespace kiln::nn {

inline std::int64_t checked_size(OpName op, std::string_view name, std::int64_t size) {
  if (size < 0) fail(op, "{} must not be negative, got {}", name, size);
  return size;
}

/// PyTorch's default for the weights and the biases of Linear and Conv2d.
inline Tensor uniform_for_fan_in(const Dims& shape, std::int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return init::uniform_(empty(shape), -bound, bound);
}

inline std::string_view python_bool(bool value) { return value ? "True" : "False"; }

/// "(2, 3)" or "(2,)".
inline std::string python_tuple(const Dims& values) {
  const std::string list = kiln::to_string(values);
  return fmt::format("({}{})", list.substr(1, list.size() - 2), values.size() == 1 ? "," : "");
}

}  // namespace kiln::nn
