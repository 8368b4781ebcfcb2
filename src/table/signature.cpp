// Python's signatures, as the table's entries write them.

#include <charconv>

#include "core/errors.h"
#include "kiln/table.h"

namespace kiln::table {
namespace {

/// Removes the text up to the first comma outside brackets, and returns it.
std::string_view take_item(std::string_view& text) {
  std::size_t end = 0;
  for (int depth = 0; end < text.size() && (depth > 0 || text[end] != ','); ++end) {
    depth += (text[end] == '(' || text[end] == '[') - (text[end] == ')' || text[end] == ']');
  }
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(text.find_first_not_of(", ", end), text.size()));
  return taken;
}

template <class Number>
std::optional<Number> whole_text_as(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

Value parse_default(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (text.size() >= 2 && text[0] == '\'') return std::string(text.substr(1, text.size() - 2));
  if (text.starts_with('(') || text.starts_with('[')) {
    std::vector<Value> items;
    for (text = text.substr(1, text.size() - 2); !text.empty();)
      items.push_back(parse_default(take_item(text)));
    return items;
  }
  if (const auto integer = whole_text_as<std::int64_t>(text)) return *integer;
  if (const auto real = whole_text_as<double>(text)) return *real;
  fail("parse_signature", "the default '{}' is not None, a bool, a number, a string or a tuple", text);
}

}  // namespace

bool Parameter::accepts(const Value& value) const {
  if (annotation.empty()) return true;
  switch (value.kind()) {
    case Kind::tensor:
      return annotation == "Tensor" || (annotation == "int" && value.tensor().dim() == 0);
    case Kind::integer:
    case Kind::wide_integer:
      return annotation == "int" || annotation == "number";
    case Kind::boolean:
      return annotation == "bool" || annotation == "number";
    case Kind::real:
      return annotation == "number";
    case Kind::string:
      return annotation == "str";
    case Kind::dtype:
      return annotation == "dtype";
    case Kind::list:
      return annotation == "sequence";
    case Kind::none:
      return default_value && default_value->is_none();
    default:
      return false;
  }
}

std::vector<Parameter> parse_signature(std::string_view signature) {
  const std::size_t open = signature.find('(');
  if (open == std::string_view::npos || !signature.ends_with(')'))
    fail("parse_signature", "expected 'name(parameters)', got '{}'", signature);
  std::string_view rest = signature.substr(open + 1, signature.size() - open - 2);
  std::vector<Parameter> parameters;
  bool keyword_only = false;
  while (!rest.empty()) {
    std::string_view text = take_item(rest);
    Parameter parameter{.name = "", .keyword_only = keyword_only, .variadic = text.starts_with('*')};
    if (parameter.variadic) {
      keyword_only = true;
      text.remove_prefix(1);
    }
    if (const auto equals = text.find('='); equals != std::string_view::npos) {
      parameter.default_value = parse_default(text.substr(equals + 1));
      text = text.substr(0, equals);
    }
    if (const auto colon = text.find(": "); colon != std::string_view::npos) {
      parameter.annotation = text.substr(colon + 2);
      text = text.substr(0, colon);
    }
    parameter.name = text;
    if (!text.empty()) parameters.push_back(std::move(parameter));
  }
  return parameters;
}

}  // namespace kiln::table
