#pragma once

// What Tab offers.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter.h"

namespace kiln::repl {

struct Completion {
  /// The length of the word at the end of the line, which each candidate starts with.
  std::size_t typed = 0;
  std::vector<std::string> candidates{};
};

/// Calls nothing that the user wrote, so it changes nothing.
Completion complete(Interpreter& interpreter, std::string_view line);

}  // namespace kiln::repl
