#include "signature.h"

#include <fmt/core.h>

#include <optional>

namespace kiln::repl {
namespace {

bool fits_annotation(const Value& value, const Parameter& parameter) {
  if (parameter.annotation.empty() || (parameter.annotation == "Tensor" && value.acts_as_tensor()))
    return true;
  return parameter.accepts(to_table(value));
}

}  // namespace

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
    if (given[i] || parameters[i].name == "*kwargs") continue;
    given[i] = parameters[i].variadic ? Value::sequence(Type::tuple, std::vector(next, end)) : *next;
    next = parameters[i].variadic ? end : next + 1;
  }
  if (next != end) return {.problem = "one positional argument too many: " + summary(*next)};

  // A last parameter `**kwargs` takes every keyword, as a dict.
  const bool takes_any_keyword = !parameters.empty() && parameters.back().name == "*kwargs";
  if (takes_any_keyword) given.back() = Value::dict(arguments.keywords, arguments.keyword_values);
  for (std::size_t i = 0; i < arguments.keywords.size() && !takes_any_keyword; ++i) {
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
    if (given[i] && !fits_annotation(*given[i], parameter)) {
      return {.problem = fmt::format("{} must be of type {}, got {}", parameter.name, parameter.annotation,
                                     summary(*given[i]))};
    }
    match.values.push_back(given[i] ? *std::move(given[i]) : from_table(*parameter.default_value));
  }
  return match;
}

}  // namespace kiln::repl
