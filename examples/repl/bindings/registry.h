#pragma once

#include <vector>

#include "binding.h"

namespace kiln::repl {

/// The bindings of the library's plain elementwise operations, so that a new one needs no change here.
std::vector<Binding> registry_bindings();

}  // namespace kiln::repl
