#include "dicts.h"

#include <cmath>

#include "errors.h"

namespace kiln::repl {
namespace {

constexpr char key_mark = '\xff';

/// One of the values that equal `key`, the same for them all.
Value canonical_key(const Value& key) {
  const RecursionGuard guard;
  if (key.is_integer()) return Value::from_int(key.integer());
  if (key.is(Type::real) && std::abs(key.real()) < 0x1p127 && key.real() == std::trunc(key.real()))
    return Value::from_int(static_cast<Int>(key.real()));
  if (key.is(Type::tuple) || key.is(Type::size)) {
    std::vector<Value> items;
    for (const Value& item : key.items()) items.push_back(canonical_key(item));
    return Value::sequence(Type::tuple, std::move(items));
  }
  if (key.is_tensor() || (key.has_contents() && !key.is(Type::string)))
    throw ValueError("a dict's keys are strings, numbers, None, dtypes, devices or tuples of them, got " +
                     summary(key));
  return key;
}

}  // namespace

std::string key_name(const Value& key) {
  if (key.is(Type::string) && !key.text().starts_with(key_mark)) return key.text();
  return key_mark + repr(canonical_key(key));
}

Value key_at(const Contents& dict, std::size_t position) {
  const std::string& name = dict.names[position];
  return name.starts_with(key_mark) && position < dict.keys.size() ? dict.keys[position] : name;
}

void set_key(Contents& dict, const Value& key, const Value& item) {
  const std::string name = key_name(key);
  if (name.starts_with(key_mark) && dict.find(name) == nullptr) {
    dict.keys.resize(dict.names.size());
    dict.keys.push_back(key);
  }
  dict.set(name, item);
}

void throw_missing_key(const Value& key) {
  throw ValueError("the dict has no key " + repr(key) + "; keys() lists those it has");
}

}  // namespace kiln::repl
