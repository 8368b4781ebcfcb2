#include "signature.h"

#include <fmt/core.h>

#include "interpreter.h"
#include "operators.h"
#include "parser.h"

namespace kiln::repl {
namespace {

/// Removes the text up to the first comma outside brackets, and returns it.
std::string_view take_parameter_text(std::string_view& text) {
  std::size_t end = 0;
  for (int depth = 0; end < text.size() && (depth > 0 || text[end] != ','); ++end) {
    depth += (text[end] == '(') - (text[end] == ')');
  }
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(std::min(text.find_first_not_of(", ", end), text.size()));
  return taken;
}

bool fits_annotation(const Value& value, std::string_view annotation) {
  if (annotation.empty()) return true;
  if (annotation == "Tensor") return value.acts_as_tensor();
  if (annotation == "int") return value.is(Type::integer) || (value.is_tensor() && value.tensor().dim() == 0);
  if (annotation == "number") return value.is_number();
  if (annotation == "sequence") return value.is_sequence();
  if (annotation == "dtype" && value.is(Type::function)) return true;
  return type_name(value) == annotation;
}

}  // namespace

std::vector<Parameter> parse_signature(std::string_view signature) {
  std::string_view rest = signature.substr(signature.find('(') + 1);
  rest.remove_suffix(1);
  std::vector<Parameter> parameters;
  bool keyword_only = false;
  while (!rest.empty()) {
    std::string_view text = take_parameter_text(rest);
    Parameter parameter{.name = "", .keyword_only = keyword_only, .variadic = text.starts_with('*')};
    if (parameter.variadic) {
      keyword_only = true;
      text.remove_prefix(1);
    }
    if (const auto equals = text.find('='); equals != std::string_view::npos) {
      parameter.default_value = Interpreter().execute(parse(text.substr(equals + 1)).at(0));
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

const Parameter* find_parameter(const std::vector<Parameter>& parameters, std::string_view keyword) {
  for (const Parameter& parameter : parameters) {
    if (parameter.name == keyword) return &parameter;
  }
  if (keyword == "axis") return find_parameter(parameters, "dim");
  return keyword == "keepdims" ? find_parameter(parameters, "keepdim") : nullptr;
}

Match match_arguments(const std::vector<Parameter>& parameters, const Arguments& arguments, bool is_method) {
  std::vector<std::optional<Value>> given(parameters.size());
  auto next = arguments.positional.begin();
  const auto end = arguments.positional.end();
  if (const Parameter* receiver = is_method ? find_parameter(parameters, "input") : nullptr) {
    if (next != end) given[receiver - parameters.data()] = *next++;
  }
  for (std::size_t i = 0; i < parameters.size() && next != end && !parameters[i].keyword_only; ++i) {
    if (given[i]) continue;
    given[i] = parameters[i].variadic ? Value::sequence(Type::tuple, std::vector(next, end)) : *next;
    next = parameters[i].variadic ? end : next + 1;
  }
  if (next != end) return {.problem = "one positional argument too many: " + summary(*next)};

  for (std::size_t i = 0; i < arguments.keywords.size(); ++i) {
    const Parameter* parameter = find_parameter(parameters, arguments.keywords[i]);
    if (parameter == nullptr) return {.problem = fmt::format("no keyword '{}'", arguments.keywords[i])};
    std::optional<Value>& slot = given[parameter - parameters.data()];
    if (slot) return {.problem = fmt::format("'{}' is given twice", parameter->name)};
    const Value& value = arguments.keyword_values[i];
    slot = parameter->variadic ? Value::sequence(Type::tuple, std::vector{value}) : value;
  }

  Match match;
  match.values.reserve(parameters.size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (!given[i] && !parameter.default_value)
      return {.problem = fmt::format("'{}' is missing", parameter.name)};
    if (given[i] && !fits_annotation(*given[i], parameter.annotation)) {
      return {.problem = fmt::format("{} must be of type {}, got {}", parameter.name, parameter.annotation,
                                     summary(*given[i]))};
    }
    match.values.push_back(given[i] ? *std::move(given[i]) : *parameter.default_value);
  }
  return match;
}

}  // namespace kiln::repl
