// Statements, and the flow of control among them.

#include "errors.h"
#include "interpreter.h"
#include "iteration.h"
#include "kiln/autograd.h"
#include "operators.h"

namespace kiln::repl {
namespace {

bool loads_state(const Node& statement) {
  return statement.kind == Node::Kind::call && statement.children[0]->kind == Node::Kind::attribute &&
         statement.children[0]->text == "load_state_dict";
}

}  // namespace

Interpreter::Flow Interpreter::run(const NodePtr& statement, const Echo* echo) {
  place_ = statement->offset;
  switch (statement->kind) {
    case Node::Kind::block:
      for (const NodePtr& inner : statement->children) {
        const Flow flow = run(inner, echo);
        if (flow == Flow::break_ || flow == Flow::continue_) return flow;
      }
      return Flow::normal;
    case Node::Kind::jump:
      return statement->text == "break" ? Flow::break_ : Flow::continue_;
    case Node::Kind::branch:
      return run_branch(*statement, echo);
    case Node::Kind::for_loop:
    case Node::Kind::while_loop:
      return run_loop(*statement, echo);
    case Node::Kind::with:
      return run_with(*statement, 0, echo);
    default:
      run_simple(statement, echo);
      return Flow::normal;
  }
}

void Interpreter::run_simple(const NodePtr& statement, const Echo* echo) {
  const std::vector<NodePtr>& parts = statement->children;
  switch (statement->kind) {
    case Node::Kind::assignment: {
      const Value value = evaluate(parts.back(), {});
      wait();
      for (std::size_t i = 0; i + 1 < parts.size(); ++i) assign(*parts[i], value, {});
      break;
    }
    case Node::Kind::augmented:
      augment(*statement);
      break;
    case Node::Kind::import:
      import(*statement);
      break;
    case Node::Kind::deletion:
      for (const NodePtr& target : parts) remove(*target);
      break;
    case Node::Kind::assertion:
      if (holds(parts[0])) return;
      throw ValueError("the assertion failed" + (parts.size() > 1 ? ": " + str(evaluate(parts[1], {})) : ""));
    default: {
      const Value value = evaluate(statement, {});
      wait();
      if (echo != nullptr && (echo->load_reports || !loads_state(*statement))) echo->show(value);
      return;
    }
  }
  wait();
}

bool Interpreter::holds(const NodePtr& condition) {
  place_ = condition->offset;
  const bool result = is_true(evaluate(condition, {}));
  wait();
  return result;
}

Interpreter::Flow Interpreter::run_branch(const Node& statement, const Echo* echo) {
  const std::vector<NodePtr>& parts = statement.children;
  for (std::size_t i = 0; i + 1 < parts.size(); i += 2) {
    if (holds(parts[i])) return run(parts[i + 1], echo);
  }
  return statement.has_else() ? run(parts.back(), echo) : Flow::reached_else;
}

Interpreter::Flow Interpreter::run_loop(const Node& statement, const Echo* echo) {
  const std::vector<NodePtr>& parts = statement.children;
  const bool is_for = statement.kind == Node::Kind::for_loop;
  const Value iterator = is_for ? iterator_over(evaluate(parts[1], {})) : Value();
  const auto goes_on = [&] {
    if (!is_for) return holds(parts[0]);
    place_ = statement.offset;
    const std::optional<Value> item = next_item(iterator);
    wait();
    if (item) assign(*parts[0], *item, {});
    return item.has_value();
  };
  while (goes_on()) {
    if (run(parts[is_for ? 2 : 1], echo != nullptr && echo->in_loops ? echo : nullptr) == Flow::break_)
      return Flow::normal;
  }
  return statement.has_else() ? run(parts.back(), echo) : Flow::reached_else;
}

Interpreter::Flow Interpreter::run_with(const Node& statement, std::size_t first_manager, const Echo* echo) {
  if (first_manager + 1 == statement.children.size()) return run(statement.children.back(), echo);
  const RecursionGuard guard;
  const std::vector<NodePtr>& parts = statement.children[first_manager]->children;
  const Entered entered = enter(parts[0]);
  if (parts.size() > 1) assign(*parts[1], entered.value, {});
  return run_with(statement, first_manager + 1, echo);
}

Entered Interpreter::enter(const NodePtr& manager) {
  const bool is_call = manager->kind == Node::Kind::call;
  Value value = evaluate(is_call ? manager->children[0] : manager, {});
  if (is_call) {
    const Arguments arguments = evaluate_arguments(*manager, {});
    // This one acts when it is called, with or without `with`, and returns None.
    if (value.is(Type::function) && value.text() == "torch.set_grad_enabled") {
      Entered entered{std::make_shared<GradModeGuard>(is_grad_enabled())};
      call(value, arguments);
      return entered;
    }
    value = call(value, arguments);
  }
  if (!value.is(Type::object)) {
    throw ValueError("with: " + summary(value) + " is not a context manager" +
                     (value.is(Type::function) ? "; call it, as in `with torch.no_grad():`" : ""));
  }
  // The guard may refer to its manager, so the manager is destroyed after it.
  const auto both = std::make_shared<std::pair<Value, Entered>>(value, value.contents().object->enter(*this));
  return {both, both->second.value};
}

}  // namespace kiln::repl
