#pragma once

// `type` and `isinstance`. A class is the function that makes its instances, such as `int` or `nn.Linear`.

#include <string_view>

#include "value.h"

namespace kiln::repl {

/// "Linear" of "torch.nn.Linear".
inline std::string_view last_name(std::string_view path) { return path.substr(path.rfind('.') + 1); }

Value class_of(const Value& value);
/// Whether `class_of` made it.
bool is_class(const Value& value);
/// That, or a function such as `int` or `nn.Linear`.
bool names_class(const Value& value);
/// `classes` is one, or a tuple of them.
bool is_instance(const Value& value, const Value& classes);

}  // namespace kiln::repl
