#include "table/lookup.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "core/errors.h"
#include "jit/fork_safe_mutex.h"

namespace kiln::table {
namespace {

std::string with_underscores(std::string_view name) {
  std::string result(name);
  std::replace(result.begin(), result.end(), '.', '_');
  return result;
}

struct Namesakes {
  std::vector<Overload> overloads;
  /// Signatures are parsed on first use, which keeps start-up short.
  bool is_parsed = false;
};

using NameIndex = std::unordered_map<std::string, Namesakes>;

NameIndex* make_name_index() {
  auto* index = new NameIndex;
  for (const Family& family : families()) {
    for (const Entry& entry : family.entries) {
      const std::string name = with_underscores(entry.name());
      (*index)[name].overloads.push_back({&entry, {}});
      if ((entry.forms & in_place) != 0) (*index)[name + "_"].overloads.push_back({&entry, {}});
    }
  }
  return index;
}

}  // namespace

std::vector<const Overload*> overloads_named(std::string_view name) {
  static NameIndex& index = *make_name_index();
  const auto found = index.find(with_underscores(name));
  if (found == index.end()) return {};
  const std::lock_guard lock(jit::fork_safe_mutex<Namesakes>());
  std::vector<const Overload*> result;
  for (Overload& overload : found->second.overloads) {
    if (!found->second.is_parsed) overload.parameters = parse_signature(overload.entry->signature);
    result.push_back(&overload);
  }
  found->second.is_parsed = true;
  return result;
}

std::optional<Sources> match_by_name(const Overload& overload, std::span<const Keyword> arguments) {
  Sources sources;
  std::size_t used = 0;
  for (const Parameter& parameter : overload.parameters) {
    const auto given = std::find_if(arguments.begin(), arguments.end(),
                                    [&](const Keyword& argument) { return argument.name == parameter.name; });
    const bool is_given = given != arguments.end();
    if (is_given ? !parameter.accepts(given->value) : !parameter.default_value) return {};
    sources.push_back(is_given ? static_cast<int>(given - arguments.begin()) : uses_default);
    used += is_given ? 1 : 0;
  }
  return used == arguments.size() ? std::optional(sources) : std::nullopt;
}

Value call(std::string_view name, List<Keyword> arguments) {
  std::string forms;
  for (const Overload* overload : overloads_named(name)) {
    forms.append(forms.empty() ? "" : " or ").append(overload->entry->signature);
    const std::optional<Sources> sources = match_by_name(*overload, arguments);
    if (!sources) continue;
    std::vector<const Value*> values;
    for (const int source : *sources) {
      const std::optional<Value>& fallback = overload->parameters[values.size()].default_value;
      values.push_back(source == uses_default ? &*fallback : &arguments[source].value);
    }
    return overload->entry->run(Args(name.substr(name.rfind('.') + 1), overload->parameters, values.data()));
  }
  if (forms.empty()) fail("call", "there is no operation named '{}'", name);
  std::string received;
  for (const Keyword& argument : arguments)
    received +=
        fmt::format("{}{}={}", received.empty() ? "" : ", ", argument.name, to_string(argument.value));
  fail(name, "got ({}), but the form is {}", received, forms);
}

}  // namespace kiln::table
