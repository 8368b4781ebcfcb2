#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "string_literal.h"
#include "value.h"

namespace kiln::repl {

struct Token {
  /// Python's reserved words are symbols, except that `None`, `True` and `False` are literals.
  /// A `line` starts each logical line, and its text is the indentation.
  enum class Kind : std::uint8_t { name, literal, string, symbol, line, end };

  Kind kind = Kind::end;
  /// Points into the source.
  std::string_view text{};
  std::size_t offset = 0;
  Value literal{};
  /// A string's.
  std::vector<StringPiece> pieces{};
};

/// The tokens from `start` on, the last of kind `end`. Throws SyntaxError.
std::vector<Token> tokenize(std::string_view source, std::size_t start);

/// Where the run of letters, digits and underscores at `start` ends.
std::size_t word_end(std::string_view source, std::size_t start);

/// The float that all of `text` spells, such as "1e-3", "inf" or "nan"; None if it spells none.
Value read_float(std::string_view text);
/// Likewise for digits without a sign or a prefix; None also if they overflow.
Value read_integer(std::string_view digits, int base);

}  // namespace kiln::repl
