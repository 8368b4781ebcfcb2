#include "library.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <map>

#include "classes.h"
#include "interpreter.h"
#include "kiln/autograd.h"
#include "omissions.h"

namespace kiln::repl {
namespace {

struct Overload {
  std::string_view signature;
  unsigned forms;
  /// One of these two is null.
  std::function<Value(const Invocation&)> run_binding;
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

bool is_module_path(std::string_view path) {
  if ((!path.starts_with("torch") && path != "math") || full_table().contains(path)) return false;
  const std::string prefix = std::string(path) + ".";
  const auto next = full_table().lower_bound(prefix);
  return next != full_table().end() && next->first.starts_with(prefix);
}

/// The prefixes of the bindings that are its attributes, the nearest first.
std::vector<std::string> owners_of(const Value& object) {
  if (object.acts_as_tensor()) return {"Tensor"};
  if (object.is(Type::module)) return {object.text()};
  if (object.is(Type::function) && object.items().empty() && object.text().starts_with("torch."))
    return {object.text(), type_name(object)};
  if (const auto* derived = object_as<Subclass>(object)) return {type_name(object), derived->base_name()};
  return {type_name(object)};
}

const Table::value_type* find_member(const Value& object, std::string_view name) {
  for (std::string& owner : owners_of(object)) {
    const auto found = full_table().find(owner.append(".").append(name));
    if (found != full_table().end()) return &*found;
  }
  return nullptr;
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
  // What works in place on a parameter gives that parameter.
  for (const Value& value : call.values()) {
    if (value.is_parameter() && result.is_tensor() && value.tensor().is_same(result.tensor())) return value;
  }
  if (result.is(Type::tuple) && !result.contents().names.empty() && result.text().empty()) {
    result.contents().text = "torch.return_types." + std::string(call.name());
  }
  return result;
}

[[noreturn]] void throw_mismatch(const Table::value_type& entry, const Arguments& arguments,
                                 const std::string& problem) {
  const std::string_view name = last_name(entry.first);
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
  if (found != full_table().end()) return *found;
  refuse_if_left_out(path);
  throw NameError(fmt::format("'{}' is not defined", path));
}

/// `torch.add(a, b, out=c)`. No operation of the library takes a destination, so the result is copied there.
Value call_with_out(Interpreter& interpreter, std::string_view path, Arguments arguments, std::ptrdiff_t at) {
  Value out = arguments.keyword_values[at];
  arguments.keywords.erase(arguments.keywords.begin() + at);
  arguments.keyword_values.erase(arguments.keyword_values.begin() + at);
  Value result = call_function(interpreter, path, arguments);
  if (out.is_none()) return result;
  if (!out.is_tensor() || !result.is_tensor())
    throw ValueError(fmt::format("{}: out= takes one tensor, for a result that is one", last_name(path)));
  const Tensor& from = result.tensor();
  const Tensor& to = out.tensor();
  if (is_grad_enabled() && (from.requires_grad() || to.requires_grad()))
    throw ValueError(fmt::format("{}: out= records no gradient, but a tensor requires one", last_name(path)));
  const bool fits = to.shape() == from.shape();
  if ((!fits && to.numel() != 0) || to.dtype() != from.dtype() || to.device() != from.device()) {
    throw ValueError(fmt::format("{}: out must be like the result, {} on {}, got {} on {}", last_name(path),
                                 summary(result), to_string(from.device()), summary(out),
                                 to_string(to.device())));
  }
  if (fits) {
    to.copy_(from);
  } else {
    to.set_data(from.clone());
  }
  return out;
}

}  // namespace

Family::Family(std::initializer_list<Binding> bindings) {
  for (const Binding& binding : bindings)
    add_overload(families_table(), {binding.signature, binding.forms, binding.run, nullptr});
}

void add_binding(const std::string& signature, unsigned forms,
                 const std::function<Value(const Invocation&)>& run) {
  static std::list<std::string> kept;
  if (const std::size_t at = signature.find('#'); at != std::string::npos) {
    for (const char* rank : {"1", "2", "3"})
      add_binding(std::string(signature).replace(at, 1, rank), forms, run);
  } else {
    add_overload(families_table(), {kept.emplace_back(signature), forms, run, nullptr});
  }
}

Value find_global(Interpreter& interpreter, std::string_view path) {
  if (is_module_path(path)) return {Type::module, {.text = std::string(path)}};
  return resolve(interpreter, find_entry(path), {});
}

Value get_attribute(Interpreter& interpreter, const Value& object, std::string_view name) {
  if (object.is(Type::module)) return find_global(interpreter, fmt::format("{}.{}", object.text(), name));
  if (const Value* field = object.is(Type::tuple) ? object.contents().find(name) : nullptr) return *field;
  if (const Table::value_type* member = find_member(object, name)) {
    // As `nn.Embedding.from_pretrained`, which has no receiver.
    const bool is_static = member->first.starts_with("torch.");
    return resolve(interpreter, *member, is_static ? std::vector<Value>() : std::vector{object});
  }
  for (const std::string& owner : owners_of(object)) refuse_if_left_out(fmt::format("{}.{}", owner, name));
  throw NameError(fmt::format("{} has no attribute '{}'", type_name(object), name));
}

void set_attribute(Interpreter& interpreter, const Value& object, std::string_view name, const Value& value) {
  const Table::value_type* setter = find_member(object, fmt::format("{}=", name));
  if (setter == nullptr) {
    get_attribute(interpreter, object, name);
    throw ValueError(fmt::format("{}.{} cannot be assigned to", owners_of(object)[0], name));
  }
  call_function(interpreter, setter->first, {{object, value}});
}

Value call_function(Interpreter& interpreter, std::string_view path, const Arguments& arguments) {
  const Table::value_type& entry = find_entry(path);
  Match match;
  for (const Overload& overload : entry.second) {
    match = match_arguments(overload.parameters(), arguments, path.starts_with("Tensor."));
    if (!match.problem.empty()) continue;
    const Invocation call(interpreter, last_name(entry.first), overload.parameters(), std::move(match.values),
                          overload.forms);
    return run_overload(overload, call);
  }
  const auto out = std::find(arguments.keywords.begin(), arguments.keywords.end(), "out");
  if (out != arguments.keywords.end() && entry.second.back().entry != nullptr && path.starts_with("torch."))
    return call_with_out(interpreter, path, arguments, out - arguments.keywords.begin());
  throw_mismatch(entry, arguments, match.problem);
}

std::vector<std::string> attribute_names(const Value& object) {
  std::vector<std::string> names;
  if (object.is(Type::tuple)) names = object.contents().names;
  if (object.is(Type::object)) names = object.contents().object->attribute_names();
  for (const std::string& owner : owners_of(object)) {
    for (std::string& name : names_under(owner + ".")) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::vector<std::string> tensor_attribute_names() { return names_under("Tensor."); }

std::vector<std::string> builtin_names() { return names_under(""); }

bool has_parameter(std::string_view path, std::string_view name) {
  const std::vector<Overload>& forms = find_entry(path).second;
  return std::any_of(forms.begin(), forms.end(), [&](const Overload& form) {
    return find_parameter(form.parameters(), name) != nullptr;
  });
}

std::string describe_function(std::string_view path) {
  std::string text;
  for (const Overload& overload : find_entry(path).second) {
    const std::string_view signature = overload.signature;
    if (!text.empty()) text += '\n';
    text.append(last_name(path));
    // A default's line break is shown as Python writes it.
    for (const char c : signature.substr(signature.find('('))) text += c == '\n' ? "\\n" : std::string(1, c);
  }
  return text;
}

}  // namespace kiln::repl
