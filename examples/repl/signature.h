#pragma once

// Python's rules for matching arguments to parameters.

#include <string>
#include <string_view>
#include <vector>

#include "binding.h"

namespace kiln::repl {

struct Arguments {
  std::vector<Value> positional;
  std::vector<std::string> keywords{};
  /// One for each keyword.
  std::vector<Value> keyword_values{};
};

struct Match {
  /// One for each parameter, if there is no problem.
  std::vector<Value> values{};
  std::string problem{};
};

/// The parameter that a keyword names, or null. As in PyTorch, `axis` and `keepdims` are accepted too.
const Parameter* find_parameter(const std::vector<Parameter>& parameters, std::string_view keyword);

/// If `is_method`, the first positional argument is the receiver.
Match match_arguments(const std::vector<Parameter>& parameters, const Arguments& arguments, bool is_method);

}  // namespace kiln::repl
