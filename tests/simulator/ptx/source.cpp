#include "ptx/source.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "violation.h"

namespace sim {
namespace {

void parse_element(Cursor& cursor, Type type, Variable& variable) {
  const size_t offset = variable.initial.size();
  uint64_t bits = 0;
  const bool negative = cursor.accept("-");
  if (is_number(cursor.peek())) {
    bits = literal_bits(cursor.next(), negative, type);
  } else {
    const bool wrapped = cursor.accept("generic") && cursor.accept("(");
    const std::string_view name = cursor.next();
    if (wrapped) cursor.expect(")");
    variable.pointers[offset] = {name, cursor.accept("+") ? cursor.integer() : 0};
  }
  variable.initial.resize(offset + type.bytes());
  std::memcpy(&variable.initial[offset], &bits, type.bytes());
}

void parse_initializer(Cursor& cursor, Type type, Variable& variable) {
  if (!cursor.accept("{")) return parse_element(cursor, type, variable);
  while (!cursor.accept("}")) {
    parse_element(cursor, type, variable);
    cursor.accept(",");
  }
}

std::vector<Variable> parse_parameters(Cursor& cursor) {
  std::vector<Variable> parameters;
  if (!cursor.accept("(")) return parameters;
  while (!cursor.accept(")")) {
    parameters.push_back(parse_variable(cursor));
    cursor.accept(",");
  }
  return parameters;
}

std::array<int64_t, 3> parse_extent(Cursor& cursor) {
  std::array<int64_t, 3> extent{1, 1, 1};
  for (int64_t& size : extent) {
    size = cursor.integer();
    if (!cursor.accept(",")) break;
  }
  return extent;
}

/// Returns nothing for a prototype.
std::optional<Function> parse_function(Cursor& cursor) {
  Function function;
  function.is_kernel = cursor.next() == ".entry";
  function.results = parse_parameters(cursor);
  function.name = cursor.next();
  function.parameters = parse_parameters(cursor);
  while (cursor.peek() != "{") {
    const std::string_view directive = cursor.next();
    if (directive == ";") return std::nullopt;
    if (directive == ".maxntid") {
      const auto extent = parse_extent(cursor);
      function.max_threads = extent[0] * extent[1] * extent[2];
    } else if (directive == ".reqntid") {
      function.required_block = parse_extent(cursor);
    } else if (directive == ".minnctapersm" || directive == ".maxnreg") {
      cursor.integer();
    } else if (directive != ".noreturn") {
      bad_ptx("unknown directive '{}' on {}", directive, function.name);
    }
  }
  function.body = cursor.braces();
  return function;
}

}  // namespace

std::optional<Space> space_named(std::string_view name) {
  if (name == "global") return Space::global;
  if (name == "const") return Space::constant;
  if (name == "shared" || name == "shared::cta") return Space::shared;
  if (name == "local") return Space::local;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::parameter;
  return std::nullopt;
}

Variable parse_variable(Cursor& cursor) {
  Variable variable;
  std::optional<Type> type;
  bool describes_pointee = false;
  while (cursor.peek().starts_with('.')) {
    const std::string_view word = cursor.next().substr(1);
    if (word == "ptr") {
      describes_pointee = true;
    } else if (word == "align") {
      const auto alignment = static_cast<size_t>(cursor.integer());
      if (!describes_pointee) variable.alignment = alignment;
    } else if (const auto space = space_named(word)) {
      if (!describes_pointee) variable.space = *space;
    } else {
      type = type_named(word);
      if (!type) bad_ptx("unknown directive '.{}' in line {}", word, cursor.line());
    }
  }
  if (!type) bad_ptx("expected a declaration but found '{}' in line {}", cursor.peek(), cursor.line());
  variable.name = cursor.next();
  variable.size = type->bytes();
  variable.alignment = std::max(variable.alignment, type->bytes());
  while (cursor.accept("[")) {
    variable.size *= cursor.peek() == "]" ? 0 : static_cast<size_t>(cursor.integer());
    cursor.expect("]");
  }
  if (cursor.accept("=")) parse_initializer(cursor, *type, variable);
  variable.size = std::max(variable.size, variable.initial.size());
  return variable;
}

Source::Source(std::string ptx) : text(std::move(ptx)), tokens(tokenize(text)) {
  Cursor cursor(tokens);
  if (!cursor.accept(".version")) refuse(CUDA_ERROR_INVALID_IMAGE, "the image is neither a cubin nor PTX");
  char* minor = nullptr;
  version = 10 * static_cast<int>(std::strtol(cursor.next().data(), &minor, 10));
  version += *minor == '.' ? static_cast<int>(std::strtol(minor + 1, nullptr, 10)) : 0;
  cursor.expect(".target");
  if (!cursor.peek().starts_with("sm_")) bad_ptx("unknown target '{}'", cursor.peek());
  architecture = static_cast<int>(std::strtol(cursor.next().data() + 3, nullptr, 10));
  while (cursor.accept(",")) cursor.next();
  cursor.expect(".address_size");
  cursor.expect("64");

  while (!cursor.done()) {
    if (cursor.accept(".visible") || cursor.accept(".extern") || cursor.accept(".weak")) continue;
    if (cursor.accept(".section")) {
      cursor.next();
      cursor.braces();
    } else if (cursor.peek() == ".entry" || cursor.peek() == ".func") {
      if (const auto function = parse_function(cursor)) functions[function->name] = *function;
    } else {
      const Variable variable = parse_variable(cursor);
      variables[variable.name] = variable;
      cursor.expect(";");
    }
  }
}

}  // namespace sim
