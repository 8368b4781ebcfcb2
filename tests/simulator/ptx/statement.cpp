#include "ptx/statement.h"

#include <algorithm>

#include "violation.h"

namespace sim {

Operand parse_operand(Cursor& cursor) {
  Operand operand;
  if (cursor.peek() == "{" || cursor.peek() == "(") {
    const std::string_view close = cursor.next() == "{" ? "}" : ")";
    operand.kind = Operand::Kind::list;
    while (!cursor.accept(close)) {
      operand.items.push_back(parse_operand(cursor));
      cursor.accept(",");
    }
    return operand;
  }
  const bool is_address = cursor.accept("[");
  operand.negated = cursor.accept("-") || cursor.accept("!");
  operand.text = cursor.next();
  if (is_number(operand.text)) operand.kind = Operand::Kind::number;
  if (cursor.accept("+") || cursor.peek() == "-") operand.offset = cursor.integer();
  if (is_address) {
    operand.kind = Operand::Kind::address;
    cursor.expect("]");
  }
  if (!cursor.accept("|")) return operand;
  Operand pair;
  pair.kind = Operand::Kind::list;
  pair.items = {operand, parse_operand(cursor)};
  return pair;
}

Statement::Statement(Cursor& cursor)
    : spelling(cursor.next()), opcode(spelling.substr(0, spelling.find('.'))) {
  for (std::string_view rest = spelling.substr(opcode.size()); !rest.empty();) {
    rest.remove_prefix(1);
    modifiers.push_back(rest.substr(0, rest.find('.')));
    rest.remove_prefix(modifiers.back().size());
  }
  while (!cursor.accept(";")) {
    operands.push_back(parse_operand(cursor));
    if (cursor.peek() != ";") cursor.expect(",");
  }
}

const Operand& Statement::operator[](size_t index) const {
  if (index >= operands.size()) bad_ptx("too few operands");
  return operands[index];
}

bool Statement::take(std::string_view modifier) {
  const auto found = std::find(modifiers.begin(), modifiers.end(), modifier);
  if (found == modifiers.end()) return false;
  modifiers.erase(found);
  return true;
}

std::string_view Statement::take_any(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (take(choice)) return choice;
  }
  return "";
}

Type Statement::take_type() {
  for (const std::string_view modifier : modifiers) {
    if (const auto type = type_named(modifier)) {
      take(modifier);
      return *type;
    }
  }
  bad_ptx("unknown type");
}

Space Statement::take_space() {
  for (const std::string_view modifier : modifiers) {
    if (const auto space = space_named(modifier)) {
      take(modifier);
      return *space;
    }
  }
  return Space::generic;
}

std::optional<Type> Statement::peek_type() const {
  for (const std::string_view modifier : modifiers) {
    if (const auto type = type_named(modifier)) return type;
  }
  return std::nullopt;
}

}  // namespace sim
