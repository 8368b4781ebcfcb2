// Every comprehension is a generator, which a list or a dict then takes whole.

#include <algorithm>
#include <utility>

#include "dicts.h"
#include "interpreter.h"
#include "iteration.h"
#include "operators.h"

namespace kiln::repl {
namespace {

/// The state is a lambda that holds the code and its scope, and then an iterator for each `for` under way.
std::optional<Value> step_generator(std::vector<Value>& state) {
  Interpreter& interpreter = Interpreter::running();
  const Contents& closure = state[0].contents();
  const std::vector<NodePtr>& parts = closure.code->children;
  const Scope& scope = closure.items;
  while (state.size() > 1) {
    const std::optional<Value> item = next_item(state.back());
    if (!item) {
      state.pop_back();
      continue;
    }
    const std::vector<NodePtr>& clause = parts[state.size() - 1]->children;
    interpreter.assign(*clause[0], *item, scope);
    const auto holds = [&](const NodePtr& condition) {
      return is_true(interpreter.evaluate(condition, scope));
    };
    if (!std::all_of(clause.begin() + 2, clause.end(), holds)) continue;
    if (state.size() == parts.size()) return interpreter.evaluate(parts[0], scope);
    state.push_back(iterator_over(interpreter.evaluate(parts[state.size()]->children[1], scope)));
  }
  return {};
}

}  // namespace

Value evaluate_comprehension(Interpreter& interpreter, const NodePtr& node, Scope scope) {
  // As in Python, the first iterable is evaluated at once, and outside the comprehension's scope.
  const Value first = iterator_over(interpreter.evaluate(node->children[1]->children[1], scope));
  scope.push_back(Value::dict({}, {}));
  const Value closure(Type::lambda, {.items = std::move(scope), .code = node});
  Value generator = make_iterator("generator", step_generator, {closure, first});
  if (node->text == "generator") return generator;
  if (node->text == "list") return Value::sequence(Type::list, iterate(generator));
  Value dict = Value::dict({}, {});
  while (const std::optional<Value> pair = next_item(generator))
    set_key(dict.contents(), pair->items()[0], pair->items()[1]);
  return dict;
}

}  // namespace kiln::repl
