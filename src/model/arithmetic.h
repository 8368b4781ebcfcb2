#pragma once

// Python's arithmetic on sizes, for a graph's nodes, its guards and its symbolic shapes alike.

#include <span>
#include <string_view>

#include "kiln/table_value.h"

namespace kiln::model {

using table::Value;

struct Arithmetic {
  /// Its spellings as a node's target, in Python and in SymPy, each between spaces.
  std::string_view names;
  /// Two also stands for more, which are folded from the left.
  std::size_t arity;
  Value (*compute)(const Value* operands);
};

/// Null if there is none of that name.
const Arithmetic* find_arithmetic(std::string_view name);

/// Refuses what is no number, a wrong count of operands, overflow and division by zero.
Value calculate(const Arithmetic& arithmetic, std::span<const Value> operands);

}  // namespace kiln::model
