#pragma once

// Python's iterators.

#include <optional>
#include <vector>

#include "value.h"

namespace kiln::repl {

/// Moves an iterator on, and gives its next item or nothing.
using Step = std::optional<Value> (*)(std::vector<Value>& state);

/// All that an iterator knows is in `state`, so a command can run on a copy and leave it where it was.
Value make_iterator(const char* type, Step step, std::vector<Value> state);
/// Python's `iter`: an iterator is its own.
Value iterator_over(const Value& iterable);
/// For `Object::iterator`, where the items are known at the start.
Iterator iterator_of(std::vector<Value> items);
bool is_iterator(const Value& value);
/// Ctrl-C takes effect here.
std::optional<Value> next_item(const Value& iterator);

/// The list, the dict or the generator.
Value evaluate_comprehension(Interpreter& interpreter, const std::shared_ptr<const Node>& node,
                             std::vector<Value> scope);

}  // namespace kiln::repl
