#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "value.h"

namespace kiln::repl {

struct Token {
  /// Python's reserved words are symbols, except that `None`, `True` and `False` are literals.
  enum class Kind : std::uint8_t { name, literal, symbol, end };

  Kind kind = Kind::end;
  /// Points into the source.
  std::string_view text{};
  std::size_t offset = 0;
  Value literal{};
};

/// The tokens of one logical line, the last of kind `end`. Throws SyntaxError.
std::vector<Token> tokenize(std::string_view source);

bool is_name_character(char c);

/// The float that all of `text` spells, such as "1e-3", "inf" or "nan"; None if it spells none.
Value read_float(std::string_view text);
/// Likewise for digits without a sign or a prefix; None also if they overflow.
Value read_integer(std::string_view digits, int base);

}  // namespace kiln::repl
