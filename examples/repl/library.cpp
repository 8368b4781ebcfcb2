#include "library.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "interpreter.h"

namespace kiln::repl {
namespace {

struct Overload {
  std::string_view signature;
  unsigned forms;
  /// One of these two is null.
  Value (*run_binding)(const Invocation&);
  const table::Entry* entry;
  /// Parsed on first use, which keeps start-up short.
  mutable std::optional<std::vector<Parameter>> parsed{};

  const std::vector<Parameter>& parameters() const {
    if (!parsed) parsed = table::parse_signature(signature);
    return *parsed;
  }
};

using Table = std::map<std::string, std::vector<Overload>, std::less<>>;

void add_overload(Table& paths, const Overload& overload) {
  static constexpr std::pair<unsigned, std::string_view> owners[] = {{function, "torch."},
                                                                     {method, "Tensor."},
                                                                     {functional, "torch.nn.functional."},
                                                                     {table::aten, "torch.ops.aten."},
                                                                     {global, ""}};
  const std::string_view name = overload.signature.substr(0, overload.signature.find('('));
  for (const auto& [form, owner] : owners) {
    if ((overload.forms & form) == 0) continue;
    const std::string path = std::string(owner).append(name);
    paths[path].push_back(overload);
    if ((overload.forms & table::in_place) != 0) paths[path + "_"].push_back(overload);
  }
}

Table& families_table() {
  static Table paths;
  return paths;
}

const Table& full_table() {
  static const Table& paths = []() -> Table& {
    for (const table::Family& family : table::families()) {
      for (const table::Entry& entry : family.entries)
        add_overload(families_table(), {entry.signature, entry.forms, nullptr, &entry});
    }
    return families_table();
  }();
  return paths;
}

std::string_view last_component(std::string_view path) { return path.substr(path.rfind('.') + 1); }

bool is_module_path(std::string_view path) {
  if (!path.starts_with("torch") && path != "math") return false;
  const std::string prefix = std::string(path) + ".";
  const auto next = full_table().lower_bound(prefix);
  return next != full_table().end() && next->first.starts_with(prefix);
}

std::string owner_of(const Value& object) {
  if (object.acts_as_tensor()) return "Tensor";
  return object.is(Type::module) ? object.text() : type_name(object);
}

std::vector<std::string> names_under(const std::string& prefix) {
  std::vector<std::string> names;
  for (const auto& entry : full_table()) {
    if (!entry.first.starts_with(prefix) || entry.first.ends_with('=')) continue;
    const std::size_t dot = entry.first.find('.', prefix.size());
    if (prefix.empty() && dot != std::string::npos) continue;
    std::string name = entry.first.substr(prefix.size(), dot - prefix.size());
    if (names.empty() || names.back() != name) names.push_back(std::move(name));
  }
  return names;
}

/// A function, bound to the receiver if there is one, or an attribute's value.
Value resolve(Interpreter& interpreter, const Table::value_type& entry, std::vector<Value> receiver) {
  if ((entry.second[0].forms & attribute) != 0) {
    return call_function(interpreter, entry.first, {std::move(receiver)});
  }
  return {Type::function, {.text = entry.first, .items = std::move(receiver)}};
}

Value run_overload(const Overload& overload, const Invocation& call) {
  for (const Value& value : call.values()) {
    if (value.is(Type::object) && value.acts_as_tensor()) return value.contents().object->intercept(call);
  }
  Value result =
      overload.entry != nullptr ? from_table(overload.entry->run(call)) : overload.run_binding(call);
  if (result.is_tensor()) call.interpreter().note_device(result.tensor().device());
  if (result.is(Type::tuple) && !result.contents().names.empty() && result.text().empty()) {
    result.contents().text = "torch.return_types." + std::string(call.name());
  }
  return result;
}

[[noreturn]] void throw_mismatch(const Table::value_type& entry, const Arguments& arguments,
                                 const std::string& problem) {
  const std::string_view name = last_component(entry.first);
  std::string forms = describe_function(entry.first);
  for (auto at = forms.find('\n'); at != std::string::npos; at = forms.find('\n'))
    forms.replace(at, 1, " or ");
  for (const std::string& keyword : arguments.keywords) {
    const auto knows = [&](const Overload& form) {
      return find_parameter(form.parameters(), keyword) != nullptr;
    };
    if (std::any_of(entry.second.begin(), entry.second.end(), knows)) continue;
    throw NameError(fmt::format("{}: no keyword '{}' in {}", name, keyword, forms));
  }
  if (entry.second.size() == 1) throw ValueError(fmt::format("{}: {}; the form is {}", name, problem, forms));
  std::string received;
  for (const Value& value : arguments.positional) received += ", " + type_name(value);
  for (std::size_t i = 0; i < arguments.keywords.size(); ++i) {
    received += ", " + arguments.keywords[i] + "=" + type_name(arguments.keyword_values[i]);
  }
  throw ValueError(fmt::format("{}: got ({}), but the form is {}", name, received.erase(0, 2), forms));
}

const Table::value_type& find_entry(std::string_view path) {
  const auto found = full_table().find(path);
  if (found == full_table().end()) throw NameError(fmt::format("'{}' is not defined", path));
  return *found;
}

}  // namespace

Family::Family(std::initializer_list<Binding> bindings) {
  for (const Binding& binding : bindings)
    add_overload(families_table(), {binding.signature, binding.forms, binding.run, nullptr});
}

Value find_global(Interpreter& interpreter, std::string_view path) {
  if (is_module_path(path)) return {Type::module, {.text = std::string(path)}};
  return resolve(interpreter, find_entry(path), {});
}

Value get_attribute(Interpreter& interpreter, const Value& object, std::string_view name) {
  const std::string path = owner_of(object).append(".").append(name);
  if (object.is(Type::module)) return find_global(interpreter, path);
  if (const Value* field = object.is(Type::tuple) ? object.contents().find(name) : nullptr) return *field;
  const auto found = full_table().find(path);
  if (found == full_table().end())
    throw NameError(fmt::format("{} has no attribute '{}'", type_name(object), name));
  return resolve(interpreter, *found, {object});
}

void set_attribute(Interpreter& interpreter, const Value& object, std::string_view name, const Value& value) {
  const std::string setter = fmt::format("{}.{}=", owner_of(object), name);
  if (!full_table().contains(setter)) {
    get_attribute(interpreter, object, name);
    throw ValueError(fmt::format("{}.{} cannot be assigned to", owner_of(object), name));
  }
  call_function(interpreter, setter, {{object, value}});
}

Value call_function(Interpreter& interpreter, std::string_view path, const Arguments& arguments) {
  const Table::value_type& entry = find_entry(path);
  Match match;
  for (const Overload& overload : entry.second) {
    match = match_arguments(overload.parameters(), arguments, path.starts_with("Tensor."));
    if (!match.problem.empty()) continue;
    const Invocation call(interpreter, last_component(entry.first), overload.parameters(),
                          std::move(match.values));
    return run_overload(overload, call);
  }
  throw_mismatch(entry, arguments, match.problem);
}

std::vector<std::string> attribute_names(const Value& object) {
  return object.is(Type::tuple) ? object.contents().names : names_under(owner_of(object) + ".");
}

std::vector<std::string> tensor_attribute_names() { return names_under("Tensor."); }

std::vector<std::string> builtin_names() { return names_under(""); }

std::string describe_function(std::string_view path) {
  std::string text;
  for (const Overload& overload : find_entry(path).second) {
    const std::string_view signature = overload.signature;
    if (!text.empty()) text += '\n';
    text.append(last_component(path));
    // A default's line break is shown as Python writes it.
    for (const char c : signature.substr(signature.find('('))) text += c == '\n' ? "\\n" : std::string(1, c);
  }
  return text;
}

}  // namespace kiln::repl
