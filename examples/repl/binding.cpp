#include "binding.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter.h"
#include "operators.h"

namespace kiln::repl {
namespace {

/// Python's own types stand for the dtypes that hold them.
table::Value dtype_of_type(const std::string& name) {
  if (name == "float") return float64;
  if (name == "int") return int64;
  return name == "bool" ? table::Value(bool_) : table::Value::foreign();
}

/// Sequences may contain themselves, and no entry takes more than `*sizes` given a tuple of pairs.
table::Value convert_within(const Value& value, int depth) {
  if (value.is_sequence()) {
    if (depth == 0) return table::Value::foreign();
    // Only the items of a short sequence are ever sequences themselves.
    const int item_depth = value.items().size() <= Dims::capacity ? depth - 1 : 0;
    std::vector<table::Value> items;
    items.reserve(value.items().size());
    for (const Value& item : value.items()) items.push_back(convert_within(item, item_depth));
    return items;
  }
  switch (value.type()) {
    case Type::none:
      return {};
    case Type::integer:
      if (value.integer() != static_cast<std::int64_t>(value.integer()))
        return table::Value::wide_integer(value.real());
      return value.scalar();
    case Type::boolean:
    case Type::real:
      return value.scalar();
    case Type::tensor:
      return value.tensor();
    case Type::dtype:
      return value.dtype();
    case Type::device:
      return value.device();
    case Type::memory_format:
      return value.memory_format();
    case Type::string:
      return value.text();
    case Type::function:
      return dtype_of_type(value.text());
    default:
      if (const auto* object = object_as<TableObject>(value)) return object->for_table();
      return table::Value::foreign();
  }
}

}  // namespace

table::Value to_table(const Value& value) { return convert_within(value, 3); }

Value from_table(const table::Value& value) {
  using table::Kind;
  if (value.is_number()) return value.scalar();
  switch (value.kind()) {
    case Kind::tensor:
      return value.tensor();
    case Kind::dtype:
      return value.dtype();
    case Kind::device:
      return value.device();
    case Kind::memory_format:
      return value.memory_format();
    case Kind::string:
      return value.text();
    case Kind::list: {
      Contents tuple{.names = {value.names().begin(), value.names().end()}};
      for (const table::Value& item : value.items()) tuple.items.push_back(from_table(item));
      return {Type::tuple, std::move(tuple)};
    }
    default:
      return {};
  }
}

InvocationValues::InvocationValues(std::vector<Value> given, unsigned forms) : python(std::move(given)) {
  converted.reserve(python.size());
  const bool is_kept = (forms & keeps_sequences) != 0;
  for (const Value& value : python)
    addresses.push_back(&converted.emplace_back(is_kept ? convert_within(value, 0) : to_table(value)));
}

SavedCall::SavedCall(const Invocation& a)
    : name(a.name()), parameters(a.parameters()), arguments{.items = a.values()} {
  for (const Parameter& parameter : parameters) arguments.names.push_back(parameter.name);
}

Invocation SavedCall::again() const { return {Interpreter::running(), name, parameters, arguments.items}; }

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

bool is_default(const Parameter& parameter, const Value& value) {
  if (!parameter.default_value) return false;
  const Value usual = from_table(*parameter.default_value);
  if (usual.is_number() && value.is_number()) return usual.real() == value.real();
  return summary(usual) == summary(value);
}

void require_defaults(const Invocation& a, std::string_view names) {
  for (const std::string_view name : words_of(names)) {
    for (const Parameter& parameter : a.parameters()) {
      if (parameter.name != name || is_default(parameter, a.value(name))) continue;
      throw ValueError(fmt::format("{}: kiln does not support {}; leave it at {}", a.name(), name,
                                   repr(from_table(parameter.default_value.value_or(table::Value())))));
    }
  }
}

bool is_callable(const Value& value) {
  return value.is(Type::object) ? value.contents().object->is_callable()
                                : value.is(Type::lambda) || value.is(Type::function);
}

const Value& callable_argument(const Invocation& a, std::string_view name) {
  const Value& given = a.value(name);
  if (!is_callable(given)) a.refuse(name, "a lambda or a function");
  return given;
}

std::vector<Tensor> tensors_in(std::string_view what, const Value& given) {
  std::vector<Tensor> tensors;
  for (const Value& each : given.is_tensor() ? std::vector{given} : iterate(given)) {
    if (!each.is_tensor()) throw ValueError(fmt::format("{}: expected tensors, got {}", what, summary(each)));
    tensors.push_back(each.tensor());
  }
  return tensors;
}

std::vector<std::pair<std::string, Value>> dict_argument(const Invocation& a, std::string_view name,
                                                         Type type, std::string_view expected) {
  const Value& dict = a.value(name);
  if (!dict.is(Type::dict)) a.refuse(name, expected);
  if (!dict.contents().keys.empty()) a.refuse(name, "a dict whose keys are strings");
  std::vector<std::pair<std::string, Value>> items;
  for (const Value& item : dict.items()) {
    if (!item.is(type)) a.refuse(name, expected);
    items.emplace_back(dict.contents().names[items.size()], item);
  }
  return items;
}

NamedTensors named_tensors_argument(const Invocation& a, std::string_view name, std::string_view expected) {
  std::vector<NamedTensors::Item> items;
  for (const auto& [key, value] : dict_argument(a, name, Type::tensor, expected))
    items.emplace_back(key, value.tensor());
  return NamedTensors(std::move(items));
}

Value dict_of(const NamedTensors& tensors) {
  Contents dict;
  for (const auto& [name, tensor] : tensors) {
    dict.names.push_back(name);
    dict.items.emplace_back(tensor);
  }
  return {Type::dict, std::move(dict)};
}

}  // namespace kiln::repl
