#include "model/operators.h"

#include <algorithm>

#include "io/input.h"

namespace kiln::model {
namespace {

constexpr std::string_view aten_prefix = "torch.ops.aten.";

/// ATen's own entries of that name if there are any, else Python's.
std::vector<const table::Overload*> aten_overloads(std::string_view name) {
  std::vector<const table::Overload*> found = table::overloads_named(name);
  const auto is_python_only = [](const table::Overload* each) {
    return (each->entry->forms & table::aten) == 0;
  };
  if (!std::all_of(found.begin(), found.end(), is_python_only)) std::erase_if(found, is_python_only);
  return found;
}

bool has_parameter(const table::Overload& overload, std::string_view name) {
  return std::any_of(overload.parameters.begin(), overload.parameters.end(),
                     [&](const table::Parameter& parameter) { return parameter.name == name; });
}

bool bind_overload(Node& node, const table::Overload& overload, const std::vector<NamedArgument>& arguments) {
  std::vector<table::Keyword> keywords;
  for (const NamedArgument& each : arguments) {
    const bool is_input = each.name == "self" && !has_parameter(overload, "self");
    keywords.push_back({is_input ? std::string_view("input") : each.name, each.likeness});
  }
  const std::optional<table::Sources> sources = table::match_by_name(overload, keywords);
  if (!sources) return false;
  const bool takes_tensor = std::any_of(arguments.begin(), arguments.end(),
                                        [](const NamedArgument& each) { return each.likeness.is_tensor(); });
  node.overload = &overload;
  for (const int source : *sources) {
    const table::Parameter& parameter = overload.parameters[node.arguments.size()];
    Argument argument = source == table::uses_default ? Argument{.constant = *parameter.default_value}
                                                      : arguments[source].argument;
    // A tensor that is made from nothing would otherwise go to the process's default device.
    if (parameter.name == "device" && !takes_tensor) argument = {.slot = device_slot};
    node.arguments.push_back(std::move(argument));
  }
  return true;
}

/// Tries the entries of `name` that have all of `forms`.
bool bind_name(Node& node, std::string_view name, const std::vector<NamedArgument>& arguments,
               unsigned forms = 0) {
  for (const table::Overload* overload : aten_overloads(name)) {
    if ((overload->entry->forms & forms) != forms || !bind_overload(node, *overload, arguments)) continue;
    node.call_name = name;
    return true;
  }
  return false;
}

bool bind_any_form(Node& node, std::string_view name, const std::vector<NamedArgument>& arguments) {
  const std::string plain = plain_form(name);
  // A graph reads only the result of `t_` and its kin, and a weight that threads share must keep its shape.
  if (!plain.empty() && bind_name(node, plain, arguments, table::viewing)) return true;
  if (bind_name(node, name, arguments)) return true;
  if (!plain.empty() && bind_name(node, plain, arguments)) {
    node.finish = Node::Finish::copy_back;
    return true;
  }
  constexpr std::string_view suffix = "_copy";
  if (!name.ends_with(suffix) ||
      !bind_name(node, name.substr(0, name.size() - suffix.size()), arguments, table::viewing))
    return false;
  node.finish = Node::Finish::clone;
  return true;
}

constexpr table::Entry view_or_copy{"view(input, size)", table::aten | table::viewing,
                                    [](const table::Args& a) { return a.input().reshape(a.dims("size")); }};

}  // namespace

const Argument* Node::find(std::string_view parameter) const {
  for (std::size_t i = 0; overload != nullptr && i < arguments.size(); ++i) {
    if (overload->parameters[i].name == parameter) return &arguments[i];
  }
  return nullptr;
}

std::optional<std::string> resolve_operator(Node& node, std::vector<NamedArgument> arguments) {
  if (!node.target.starts_with("torch.ops.")) {
    node.kind = Node::Kind::arithmetic;
    node.arithmetic = find_arithmetic(node.target);
    for (NamedArgument& each : arguments) node.arguments.push_back(std::move(each.argument));
    return node.arithmetic != nullptr ? std::nullopt : std::optional(node.target);
  }
  const std::string shown(short_target(node.target));
  if (!node.target.starts_with(aten_prefix)) return shown;
  const std::string name =
      node.target.substr(aten_prefix.size(), node.target.find('.', aten_prefix.size()) - aten_prefix.size());
  // Every tensor is strided, which the reader has checked, and pinning changes no value.
  std::erase_if(arguments, [](const NamedArgument& each) {
    return each.name == "layout" || each.name == "pin_memory" ||
           (each.name == "generator" && each.likeness.is_none());
  });
  if (bind_any_form(node, name, arguments)) return {};
  if (table::overloads_named(name).empty()) return shown;
  std::string names;
  for (const NamedArgument& each : arguments) names += (names.empty() ? "" : ", ") + each.name;
  return shown + " with the arguments (" + names + ")";
}

std::string plain_form(std::string_view name) {
  if (!name.ends_with("__")) return name.ends_with('_') ? std::string(name.substr(0, name.size() - 1)) : "";
  return name.starts_with("__i") && name != "__invert__" ? "__" + std::string(name.substr(3)) : "";
}

bool is_annotation(std::string_view target) {
  return target == "torch.ops.aten._assert_tensor_metadata.default" ||
         target.starts_with("torch.ops.profiler.");
}

void let_view_copy(Node& node) {
  static const auto* const overload =
      new table::Overload{&view_or_copy, table::parse_signature(view_or_copy.signature)};
  const Argument* size = node.find("size");
  if (size == nullptr) return;
  node.arguments = {node.arguments[0], *size};
  node.overload = overload;
}

}  // namespace kiln::model
