#pragma once

// Python's own functions and methods. They are bindings like those of bindings/.

#include <optional>
#include <string_view>
#include <vector>

#include "binding.h"

namespace kiln::repl {

/// Keeping sequences lets `append` take constant time, and a range stay lazy.
inline constexpr unsigned builtin = global | keeps_sequences;

/// The argument for a parameter `*name=()` that stands for one which may be left out, and may be None.
inline std::optional<Value> optional_argument(const Invocation& a, std::string_view name) {
  const std::vector<Value>& given = a.value(name).items();
  if (given.size() > 1) a.refuse(name, "one value");
  return given.empty() ? std::nullopt : std::optional(given[0]);
}

/// `sorted`, by the arguments `key` and `reverse`.
std::vector<Value> sorted_items(const Invocation& a, const Value& iterable);

}  // namespace kiln::repl
