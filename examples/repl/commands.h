#pragma once

// The lines that start with a colon.

#include <string>
#include <string_view>
#include <vector>

#include "interpreter.h"

namespace kiln::repl {

/// Runs a line such as ":explain a + b", and returns the text to show.
std::string run_command(Interpreter& interpreter, std::string_view line);
/// With their colons.
std::vector<std::string> command_names();

}  // namespace kiln::repl
