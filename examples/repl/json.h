#pragma once

#include <string>
#include <string_view>

#include "value.h"

namespace kiln::repl {

/// On one line. Floats read back to the same bits; NaN and the infinities are the strings "nan", "inf",
/// "-inf".
std::string to_json(const Value& value);
/// Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace kiln::repl
