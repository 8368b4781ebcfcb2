#pragma once

#include <string_view>
#include <vector>

#include "ptx/source.h"

namespace sim {

struct Operand {
  enum class Kind : uint8_t {
    name,
    number,
    list,     ///< {a, b}, (a, b) or a|b
    address,  ///< [text + offset]
  };

  Kind kind = Kind::name;
  std::string_view text;
  bool negated = false;  ///< by "-" or "!"
  int64_t offset = 0;
  std::vector<Operand> items;

  /// The items of a list, or else the operand itself.
  std::span<const Operand> elements() const {
    return kind == Kind::list ? std::span(items) : std::span(this, 1);
  }
};

/// One instruction as it is written. Decoding takes the modifiers that it honours; any that is left is an
/// error.
class Statement {
 public:
  /// Reads from the opcode to the semicolon.
  explicit Statement(Cursor& cursor);

  std::string_view spelling;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;

  const Operand& operator[](size_t index) const;
  bool take(std::string_view modifier);
  /// Takes the first of `choices` that is present and returns it, or "".
  std::string_view take_any(std::initializer_list<std::string_view> choices);
  Type take_type();
  Space take_space();
  /// The first type among the modifiers, which stays there.
  std::optional<Type> peek_type() const;
};

Operand parse_operand(Cursor& cursor);

}  // namespace sim
