// The built-in functions that make and take iterables.

#include <algorithm>
#include <numeric>
#include <utility>

#include "builtins/builtin.h"
#include "interpreter.h"
#include "iteration.h"
#include "operators.h"

namespace kiln::repl {
namespace {

Value make_range(const Invocation& a, std::int64_t start, std::int64_t step) {
  if (step == 0) a.refuse("step", "other than zero");
  return Value::range(Range::between(start, a.integer("stop"), step));
}

Value tuple_of(std::vector<Value> items) { return Value::sequence(Type::tuple, std::move(items)); }

/// `first`, and an iterator over each of the `iterables`.
std::vector<Value> with_iterators(const Value& first, const Value& iterables) {
  std::vector<Value> state = {first};
  for (const Value& iterable : iterables.items()) state.push_back(iterator_over(iterable));
  return state;
}

/// An item of each iterator after the state's first value, or as many as there are before one ends.
std::vector<Value> next_of_each(const std::vector<Value>& state) {
  std::vector<Value> items;
  for (std::size_t i = 1; i < state.size(); ++i) {
    std::optional<Value> item = next_item(state[i]);
    if (!item) break;
    items.push_back(*std::move(item));
  }
  return items;
}

std::optional<Value> step_zip(std::vector<Value>& state) {
  std::vector<Value> items = next_of_each(state);
  if (!items.empty() && items.size() + 1 == state.size()) return tuple_of(std::move(items));
  const auto has_more = [](const Value& iterator) { return next_item(iterator).has_value(); };
  const bool is_strict = is_true(state[0]);
  if (is_strict && (!items.empty() || std::any_of(state.begin() + 1, state.end(), has_more)))
    throw ValueError("zip: the iterables differ in length");
  return {};
}

std::optional<Value> step_map(std::vector<Value>& state) {
  std::vector<Value> items = next_of_each(state);
  if (items.size() + 1 < state.size()) return {};
  return Interpreter::running().call(state[0], {std::move(items)});
}

Value apply_key(const Value& key, const Value& item) {
  return key.is_none() ? item : Interpreter::running().call(key, {{item}});
}

std::optional<Value> step_filter(std::vector<Value>& state) {
  while (std::optional<Value> item = next_item(state[1])) {
    if (is_true(apply_key(state[0], *item))) return item;
  }
  return {};
}

std::optional<Value> step_enumerate(std::vector<Value>& state) {
  const std::optional<Value> item = next_item(state[1]);
  if (!item) return {};
  return tuple_of({std::exchange(state[0], number_operation("+", state[0], 1)), *item});
}

/// The state is a sequence, and how many of its items are left.
std::optional<Value> step_reversed(std::vector<Value>& state) {
  const Int left = state[1].integer();
  if (left == 0 || left > length(state[0])) return {};
  state[1] = Value::from_int(left - 1);
  return get_item(state[0], state[1]);
}

Value reversed(const Invocation& a) {
  const Value& given = a.value("sequence");
  if (is_iterator(given)) a.refuse("sequence", "a sequence; make a list of an iterator first");
  if (given.is_tensor()) return given.tensor().dim() == 0 ? given : given.tensor().flip({0});
  const Value sequence = given.is_sequence() ? given : tuple_of(iterate(given));
  return make_iterator("reversed", step_reversed, {sequence, Value::from_int(length(sequence))});
}

Value next_or_default(const Invocation& a) {
  const Value& given = a.value("iterator");
  // A module's `parameters()` and its kin are lists too, for scripts that index them.
  const bool is_listed = given.is(Type::list) && given.text() == "generator";
  if (!is_listed && !is_iterator(given)) a.refuse("iterator", "an iterator, such as iter() makes");
  const std::optional<Value> otherwise = optional_argument(a, "default");
  const std::optional<Value> item = next_item(iterator_over(given));
  if (is_listed && item) given.contents().erase(0);
  if (!item && !otherwise) throw ValueError("next: the iterator has no more items");
  return item ? *item : *otherwise;
}

bool has_item_that_is(bool truth, const Value& iterable) {
  const Value iterator = iterator_over(iterable);
  while (const std::optional<Value> item = next_item(iterator)) {
    if (is_true(*item) == truth) return true;
  }
  return false;
}

Value extreme(const Invocation& a, std::string_view beats) {
  const Value& values = a.value("values");
  const Value iterator = iterator_over(values.items().size() == 1 ? values.items()[0] : values);
  std::optional<Value> best;
  Value best_key;
  while (std::optional<Value> item = next_item(iterator)) {
    const Value key = apply_key(a.value("key"), *item);
    if (best && !is_true(binary_operation(a.interpreter(), beats, key, best_key))) continue;
    best = std::move(item);
    best_key = key;
  }
  if (best) return *best;
  // A signature cannot tell `default=None` from none, so the default of `default` is this text.
  const Value& otherwise = a.value("default");
  if (otherwise.is(Type::string) && otherwise.text() == "<error>") a.refuse("values", "at least one");
  return otherwise;
}

Value fold(const Invocation& a, std::string_view symbol) {
  Value result = a.value("start");
  const Value iterator = iterator_over(a.value("iterable"));
  while (const std::optional<Value> item = next_item(iterator))
    result = binary_operation(a.interpreter(), symbol, result, *item);
  return result;
}

const Family iterables{
    {"len(obj)", builtin, [](const Invocation& a) { return Value::from_int(length(a.value("obj"))); }},
    {"tuple(iterable=())", builtin,
     [](const Invocation& a) { return tuple_of(iterate(a.value("iterable"))); }},
    {"list(iterable=())", builtin,
     [](const Invocation& a) { return Value::sequence(Type::list, iterate(a.value("iterable"))); }},
    {"range(stop)", builtin, [](const Invocation& a) { return make_range(a, 0, 1); }},
    {"range(start, stop, step=1)", builtin,
     [](const Invocation& a) { return make_range(a, a.integer("start"), a.integer("step")); }},
    {"iter(iterable)", builtin, [](const Invocation& a) { return iterator_over(a.value("iterable")); }},
    {"next(iterator, *default=())", builtin, [](const Invocation& a) { return next_or_default(a); }},
    {"enumerate(iterable, start=0)", builtin,
     [](const Invocation& a) {
       return make_iterator("enumerate", step_enumerate,
                            {a.integer("start"), iterator_over(a.value("iterable"))});
     }},
    {"zip(*iterables=(), strict=False)", builtin,
     [](const Invocation& a) {
       return make_iterator("zip", step_zip, with_iterators(a.value("strict"), a.value("iterables")));
     }},
    {"map(function, *iterables)", builtin,
     [](const Invocation& a) {
       return make_iterator("map", step_map, with_iterators(a.value("function"), a.value("iterables")));
     }},
    {"filter(function, iterable)", builtin,
     [](const Invocation& a) {
       return make_iterator("filter", step_filter, {a.value("function"), iterator_over(a.value("iterable"))});
     }},
    {"reversed(sequence)", builtin, [](const Invocation& a) { return reversed(a); }},
    {"sorted(iterable, *, key=None, reverse=False)", builtin,
     [](const Invocation& a) { return Value::sequence(Type::list, sorted_items(a, a.value("iterable"))); }},
    {"any(iterable)", builtin,
     [](const Invocation& a) { return has_item_that_is(true, a.value("iterable")); }},
    {"all(iterable)", builtin,
     [](const Invocation& a) { return !has_item_that_is(false, a.value("iterable")); }},
    {"max(*values, key=None, default='<error>')", builtin,
     [](const Invocation& a) { return extreme(a, ">"); }},
    {"min(*values, key=None, default='<error>')", builtin,
     [](const Invocation& a) { return extreme(a, "<"); }},
    {"sum(iterable, start=0)", builtin, [](const Invocation& a) { return fold(a, "+"); }},
    {"math.prod(iterable, *, start=1)", builtin, [](const Invocation& a) { return fold(a, "*"); }},
};

}  // namespace

std::vector<Value> sorted_items(const Invocation& a, const Value& iterable) {
  // A copy, since a key may change the list.
  const std::vector<Value> items = iterate(iterable);
  std::vector<Value> keys;
  keys.reserve(items.size());
  for (const Value& item : items) keys.push_back(apply_key(a.value("key"), item));
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  const bool is_reversed = is_true(a.value("reverse"));
  std::stable_sort(order.begin(), order.end(), [&](std::size_t i, std::size_t j) {
    const RecursionGuard guard;
    return is_true(
        binary_operation(a.interpreter(), "<", keys[is_reversed ? j : i], keys[is_reversed ? i : j]));
  });
  std::vector<Value> result;
  result.reserve(items.size());
  for (const std::size_t position : order) result.push_back(items[position]);
  return result;
}

}  // namespace kiln::repl
