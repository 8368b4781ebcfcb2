#pragma once

// The plain elementwise operations by name, for interpreters and bindings.

#include <string_view>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// An elementwise operation whose every argument is a tensor or a number.
struct OperationInfo {
  std::string_view name;
  /// PyTorch's names for the arguments, in order.
  std::vector<std::string_view> parameters;
  /// Whether `name_` exists.
  bool has_in_place = false;
};

/// Sorted by name. The options of `add`, `sub`, `div` and `round` are reached through their own functions, as
/// are the operations with optional arguments, such as `clamp`.
KILN_API const std::vector<OperationInfo>& elementwise_operations();

/// Runs one of them. A name that ends in `_` writes to the first operand.
KILN_API Tensor call(std::string_view name, List<Operand> operands);

}  // namespace kiln
