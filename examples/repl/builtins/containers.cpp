// The methods of lists, tuples and dicts.

#include <algorithm>

#include "builtins/builtin.h"
#include "dicts.h"
#include "operators.h"

namespace kiln::repl {
namespace {

std::vector<Value>& own_items(const Invocation& a) { return a.value("self").contents().items; }

void insert_at(const Invocation& a, Int index) {
  std::vector<Value>& items = own_items(a);
  const Int size = items.size();
  check_sequence_length(size + 1);
  const Int position = std::clamp<Int>(index < 0 ? index + size : index, 0, size);
  items.insert(items.begin() + static_cast<std::ptrdiff_t>(position), a.value("object"));
}

Value pop_item(const Value& container, const Value& index) {
  Value item = get_item(container, index);
  delete_item(container, index);
  return item;
}

auto matches_value(const Invocation& a) {
  return [&a](const Value& item) { return items_match(a.interpreter(), item, a.value("value")); };
}

std::int64_t position_of_value(const Invocation& a) {
  const std::vector<Value>& items = own_items(a);
  const auto found = std::find_if(items.begin(), items.end(), matches_value(a));
  if (found == items.end()) a.refuse("value", "one of the items");
  return found - items.begin();
}

std::int64_t count_of_value(const Invocation& a) {
  return std::count_if(own_items(a).begin(), own_items(a).end(), matches_value(a));
}

const Family lists{
    {"list.append(self, object)", builtin, [](const Invocation& a) { insert_at(a, own_items(a).size()); }},
    {"list.insert(self, index, object)", builtin,
     [](const Invocation& a) { insert_at(a, a.integer("index")); }},
    {"list.extend(self, iterable)", builtin,
     [](const Invocation& a) { extend_list(a.value("self"), a.value("iterable")); }},
    {"list.pop(self, index=-1)", builtin,
     [](const Invocation& a) { return pop_item(a.value("self"), a.integer("index")); }},
    {"list.remove(self, value)", builtin,
     [](const Invocation& a) { delete_item(a.value("self"), position_of_value(a)); }},
    {"list.clear(self)", builtin, [](const Invocation& a) { own_items(a).clear(); }},
    {"list.copy(self)", builtin,
     [](const Invocation& a) { return Value::sequence(Type::list, own_items(a)); }},
    {"list.reverse(self)", builtin,
     [](const Invocation& a) { std::reverse(own_items(a).begin(), own_items(a).end()); }},
    {"list.sort(self, *, key=None, reverse=False)", builtin,
     [](const Invocation& a) { own_items(a) = sorted_items(a, a.value("self")); }},
    {"list.index(self, value)", builtin, [](const Invocation& a) { return position_of_value(a); }},
    {"list.count(self, value)", builtin, [](const Invocation& a) { return count_of_value(a); }},
    {"tuple.index(self, value)", builtin, [](const Invocation& a) { return position_of_value(a); }},
    {"Size.index(self, value)", builtin, [](const Invocation& a) { return position_of_value(a); }},
    {"tuple.count(self, value)", builtin, [](const Invocation& a) { return count_of_value(a); }},
};

std::vector<Value> key_value_pairs(const Value& dict) {
  std::vector<Value> pairs;
  for (const Value& item : dict.items())
    pairs.push_back(Value::sequence(Type::tuple, {key_at(dict.contents(), pairs.size()), item}));
  return pairs;
}

/// With the argument `other`, a dict or pairs, and then with the keywords.
Value updated_dict(const Invocation& a, const Value& dict) {
  for (const Value& source : {a.value("other"), a.value("*kwargs")}) {
    for (const Value& pair : source.is(Type::dict) ? key_value_pairs(source) : iterate(source)) {
      const std::vector<Value> parts = iterate(pair);
      if (parts.size() != 2) a.refuse("other", "a dict, or pairs of a key and a value");
      set_item(dict, parts[0], parts[1]);
    }
  }
  return dict;
}

bool has_key(const Invocation& a) {
  return a.value("self").contents().find(key_name(a.value("key"))) != nullptr;
}

const Family dicts{
    {"dict(other=(), **kwargs)", builtin,
     [](const Invocation& a) { return updated_dict(a, Value::dict({}, {})); }},
    {"dict.update(self, other=(), **kwargs)", builtin,
     [](const Invocation& a) { updated_dict(a, a.value("self")); }},
    {"dict.keys(self)", builtin,
     [](const Invocation& a) { return Value::sequence(Type::list, iterate(a.value("self"))); }},
    {"dict.values(self)", builtin,
     [](const Invocation& a) { return Value::sequence(Type::list, own_items(a)); }},
    {"dict.items(self)", builtin,
     [](const Invocation& a) { return Value::sequence(Type::list, key_value_pairs(a.value("self"))); }},
    {"dict.get(self, key, default=None)", builtin,
     [](const Invocation& a) {
       return has_key(a) ? get_item(a.value("self"), a.value("key")) : a.value("default");
     }},
    {"dict.setdefault(self, key, default=None)", builtin,
     [](const Invocation& a) {
       if (!has_key(a)) set_item(a.value("self"), a.value("key"), a.value("default"));
       return get_item(a.value("self"), a.value("key"));
     }},
    {"dict.pop(self, key, *default=())", builtin,
     [](const Invocation& a) {
       const std::optional<Value> otherwise = optional_argument(a, "default");
       return otherwise && !has_key(a) ? *otherwise : pop_item(a.value("self"), a.value("key"));
     }},
    {"set(iterable=())", builtin,
     [](const Invocation&) {
       throw NameError("sets are not supported; use the keys of {item: 0 for item in items}");
     }},
    {"dict.clear(self)", builtin, [](const Invocation& a) { a.value("self").contents() = {}; }},
    {"dict.copy(self)", builtin,
     [](const Invocation& a) { return Value(Type::dict, a.value("self").contents()); }},
};

}  // namespace
}  // namespace kiln::repl
