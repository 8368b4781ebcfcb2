#pragma once

// Python's three ways to format: `format` and f-strings, `str.format`, and `%`.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "value.h"

namespace kiln::repl {

/// `[[fill]align][sign][z][#][0][width][grouping][.precision][type]`. A char that was left out is 0.
struct FormatSpec {
  std::string fill = " ";
  char align = 0;
  char sign = 0;
  bool drops_negative_zero = false;
  bool is_alternate = false;
  std::size_t width = 0;
  char grouping = 0;
  std::optional<std::size_t> precision{};
  char type = 0;
};

/// Refuses a width or a precision that would exhaust memory.
std::size_t checked_width(Int width);
/// Removes the leading digits of a width or a precision, and returns their value.
std::optional<std::size_t> take_width(std::string_view& text);

// These trust the spec to suit the value.
std::string format_text(std::string_view text, const FormatSpec& spec);
/// A precision is the least number of digits.
std::string format_integer(Int number, const FormatSpec& spec);
std::string format_float(double number, const FormatSpec& spec);

/// `format(value, spec)`, after `repr` if the conversion is "r", or `str` if it is "s".
std::string format_value(const Value& value, std::string_view spec, std::string_view conversion = "");
/// `text.format(*positional, **keywords)`.
std::string format_fields(Interpreter& interpreter, std::string_view text, const Value& positional,
                          const Value& keywords);
/// `text % values`.
std::string format_percent(std::string_view text, const Value& values);

}  // namespace kiln::repl
