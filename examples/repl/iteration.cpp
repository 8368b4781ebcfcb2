#include "iteration.h"

#include <string>
#include <utility>

#include "dicts.h"
#include "errors.h"
#include "operators.h"
#include "text.h"

namespace kiln::repl {
namespace {

/// A loop may add to its own list, as a search does. One that adds for every item would never end.
constexpr Int max_growth = 100'000;

using CopyValue = std::function<Value(const Value&)>;

class Cursor : public Object {
 public:
  virtual std::optional<Value> next() const = 0;

  Iterator iterator() const override {
    return [this] { return next(); };
  }
  std::string repr() const override { return "<" + type_name() + " object>"; }
};

class Stepper : public Cursor {
 public:
  Stepper(const char* type, Step step, std::vector<Value> state)
      : type_(type), step_(step), state_(std::move(state)) {}

  std::string type_name() const override { return type_; }

  std::optional<Value> next() const override {
    const RecursionGuard guard;
    if (is_running_) throw ValueError(std::string("the ") + type_ + " asks for its own next item");
    if (state_.empty()) return {};
    is_running_ = true;
    std::optional<Value> item;
    try {
      item = step_(state_);
    } catch (...) {
      is_running_ = false;
      throw;
    }
    is_running_ = false;
    if (!item) state_.clear();
    return item;
  }

  std::shared_ptr<const Object> rehearsal_copy(const CopyValue& copy) const override {
    std::vector<Value> state;
    state.reserve(state_.size());
    for (const Value& part : state_) state.push_back(copy(part));
    return std::make_shared<Stepper>(type_, step_, std::move(state));
  }

 private:
  const char* type_;
  Step step_;
  /// Empty at the end.
  mutable std::vector<Value> state_;
  mutable bool is_running_ = false;
};

/// Over an object of a family of bindings.
class ObjectCursor : public Cursor {
 public:
  explicit ObjectCursor(Value object)
      : object_(std::move(object)), next_(object_.contents().object->iterator()) {}

  std::string type_name() const override { return "iterator"; }

  std::optional<Value> next() const override {
    const RecursionGuard guard;
    std::optional<Value> item = next_();
    taken_ += item.has_value();
    return item;
  }

  std::shared_ptr<const Object> rehearsal_copy(const CopyValue& copy) const override {
    auto cursor = std::make_shared<ObjectCursor>(copy(object_));
    for (std::size_t i = 0; i < taken_; ++i) cursor->next();
    return cursor;
  }

 private:
  Value object_;
  Iterator next_;
  mutable std::size_t taken_ = 0;
};

/// The state is the container, the next position, and the length at the start. As in Python, a list is read
/// afresh at each step.
std::optional<Value> step_container(std::vector<Value>& state) {
  const Value& container = state[0];
  const Int position = state[1].integer();
  const Int growth = length(container) - state[2].integer();
  if (container.is(Type::dict) && growth != 0)
    throw ValueError("the dict changed size while a loop ran over it; loop over list(the_dict)");
  if (growth > max_growth)
    throw ValueError("the list keeps growing while a loop runs over it; loop over a copy, list(the_list)");
  if (position >= length(container)) return {};
  state[1] = Value::from_int(position + 1);
  if (container.is(Type::dict)) return key_at(container.contents(), static_cast<std::size_t>(position));
  return get_item(container, Value::from_int(position));
}

const Cursor* cursor_of(const Value& value) {
  return value.is(Type::object) ? dynamic_cast<const Cursor*>(value.contents().object.get()) : nullptr;
}

}  // namespace

Value make_iterator(const char* type, Step step, std::vector<Value> state) {
  return {std::make_shared<const Stepper>(type, step, std::move(state))};
}

Value iterator_over(const Value& iterable) {
  if (is_iterator(iterable)) return iterable;
  if (iterable.is(Type::object)) return {std::make_shared<const ObjectCursor>(iterable)};
  const bool is_container = iterable.is_sequence() || iterable.is(Type::dict);
  const Value container = is_container ? iterable : Value::sequence(Type::tuple, iterate(iterable));
  return make_iterator("iterator", step_container, {container, 0, Value::from_int(length(container))});
}

Iterator iterator_of(std::vector<Value> items) {
  return [items = std::move(items), next = std::size_t{0}]() mutable {
    return next < items.size() ? std::optional(items[next++]) : std::nullopt;
  };
}

bool is_iterator(const Value& value) { return cursor_of(value) != nullptr; }

std::optional<Value> next_item(const Value& iterator) { return cursor_of(iterator)->next(); }

std::vector<Value> iterate(const Value& value) {
  if (value.is_sequence()) return value.items();
  std::vector<Value> items;
  if (value.is(Type::string)) {
    for (const std::string_view character : characters(value.text()))
      items.emplace_back(std::string(character));
  } else if (value.is_tensor() && value.tensor().dim() > 0) {
    check_sequence_length(value.tensor().size(0));
    items = Value(value.tensor().unbind()).items();
  } else if (value.is(Type::dict) || value.is(Type::object)) {
    const Value iterator = iterator_over(value);
    while (std::optional<Value> item = next_item(iterator)) {
      check_sequence_length(items.size() + 1);
      items.push_back(*std::move(item));
    }
  } else {
    throw ValueError("cannot iterate over " + summary(value));
  }
  return items;
}

}  // namespace kiln::repl
