#pragma once

// Every binding under its full name: "torch.sum", "torch.nn.functional.relu", "Tensor.sum", "len".

#include <string>
#include <string_view>
#include <vector>

#include "signature.h"
#include "value.h"

namespace kiln::repl {

/// The module, function or constant of this full name. Throws NameError.
Value find_global(Interpreter& interpreter, std::string_view path);
/// `object.name`. Throws NameError.
Value get_attribute(Interpreter& interpreter, const Value& object, std::string_view name);
void set_attribute(Interpreter& interpreter, const Value& object, std::string_view name, const Value& value);

/// A method's receiver is the first positional argument.
Value call_function(Interpreter& interpreter, std::string_view path, const Arguments& arguments);

/// What can follow `object.`, sorted.
std::vector<std::string> attribute_names(const Value& object);
std::vector<std::string> tensor_attribute_names();
/// The functions that need no module, sorted.
std::vector<std::string> builtin_names();
/// Whether any form of the function has a parameter of this name.
bool has_parameter(std::string_view path, std::string_view name);
/// The forms of a function, one a line.
std::string describe_function(std::string_view path);

}  // namespace kiln::repl
