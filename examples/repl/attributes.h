#pragma once

// `object.name`: what a value knows of itself comes first, and then the bindings.

#include <string_view>

#include "value.h"

namespace kiln::repl {

/// Throws NameError.
Value read_attribute(Interpreter& interpreter, const Value& object, std::string_view name);
void write_attribute(Interpreter& interpreter, const Value& object, std::string_view name,
                     const Value& value);

}  // namespace kiln::repl
