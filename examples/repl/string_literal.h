#pragma once

// Quoted strings: prefixes, escapes, triple quotes, and the fields of f-strings.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "errors.h"

namespace kiln::repl {

/// Plain text, and then perhaps a field of an f-string.
struct StringPiece {
  std::string text{};
  bool has_field = false;
  /// Where the field's expression lies in the source.
  std::size_t start = 0;
  std::size_t end = 0;
  /// "r", "s" or empty.
  std::string conversion{};
  /// What follows the field's colon.
  std::vector<StringPiece> spec{};
};

struct StringLiteral {
  /// The last has no field.
  std::vector<StringPiece> pieces{};
  /// Just past the closing quote.
  std::size_t end = 0;
  /// A fault that leaves the end certain, such as a bad escape.
  std::optional<SyntaxError> fault{};
};

/// Whether a quote, or a prefix such as `f` and a quote, is at `start`.
bool starts_string(std::string_view source, std::size_t start);
/// Throws SyntaxError if it cannot tell where the string ends.
StringLiteral read_string(std::string_view source, std::size_t start);

}  // namespace kiln::repl
