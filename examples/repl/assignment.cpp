// The statements that bind and unbind names.

#include <fmt/core.h>

#include <algorithm>

#include "attributes.h"
#include "errors.h"
#include "interpreter.h"
#include "library.h"
#include "operators.h"

namespace kiln::repl {

void Interpreter::assign(const Node& target, const Value& value, const Scope& scope) {
  if (target.kind == Node::Kind::name) {
    (scope.empty() ? variables_ : scope.back().contents()).set(target.text, value);
  } else if (target.kind == Node::Kind::attribute) {
    write_attribute(*this, evaluate(target.children[0], scope), target.text, value);
  } else if (target.kind == Node::Kind::subscript) {
    const std::vector<Value> parts = evaluate_items(target.children, scope);
    set_item(parts[0], parts[1], value);
  } else {
    unpack(target, value, scope);
  }
}

void Interpreter::unpack(const Node& targets, const Value& value, const Scope& scope) {
  const std::vector<Value> items = iterate(value);
  const auto is_starred = [](const NodePtr& node) { return node->kind == Node::Kind::starred; };
  const bool has_star = std::any_of(targets.children.begin(), targets.children.end(), is_starred);
  const std::size_t required = targets.children.size() - (has_star ? 1 : 0);
  if (items.size() < required || (!has_star && items.size() > required)) {
    throw ValueError(fmt::format("cannot unpack {} values into {} targets", items.size(), required));
  }
  auto next = items.begin();
  for (const NodePtr& target : targets.children) {
    if (is_starred(target)) {
      const auto end = next + static_cast<std::ptrdiff_t>(items.size() - required);
      assign(*target->children[0], Value::sequence(Type::list, std::vector(next, end)), scope);
      next = end;
    } else {
      assign(*target, *next++, scope);
    }
  }
}

void Interpreter::augment(const Node& statement) {
  const Scope scope;
  const NodePtr& target = statement.children[0];
  const auto updated = [&](const Value& old) {
    Value result = augmented_operation(*this, statement.text, old, evaluate(statement.children[1], scope));
    wait();
    return result;
  };
  // The object and the index are evaluated once, for both reading and writing.
  const std::vector<Value> parts = evaluate_items(target->children, scope);
  if (target->kind == Node::Kind::name) {
    variables_.set(target->text, updated(evaluate(target, scope)));
  } else if (target->kind == Node::Kind::attribute) {
    write_attribute(*this, parts[0], target->text, updated(read_attribute(*this, parts[0], target->text)));
  } else {
    set_item(parts[0], parts[1], updated(get_item(parts[0], parts[1])));
  }
}

void Interpreter::import(const Node& statement) {
  const std::string root = statement.text.substr(0, statement.text.find('.'));
  if (root == "__future__") return;
  if (root != "kiln" && root != "torch" && root != "math" && root != "time" && root != "copy" &&
      root != "collections") {
    throw NameError(
        fmt::format("no module '{}': this is not Python, and has none of its packages; there are kiln, "
                    "torch, math and time, and a little of copy and collections",
                    root));
  }
  const Value module(Type::module, {.text = root == "kiln" ? "torch" : root});
  const Value imported = statement.text == root
                             ? module
                             : find_global(*this, module.text() + statement.text.substr(root.size()));
  if (statement.names.empty()) {
    variables_.set(root, module);
  } else {
    variables_.set(statement.names[0], imported);
  }
}

void Interpreter::remove(const Node& target) {
  if (target.kind == Node::Kind::subscript) {
    const std::vector<Value> parts = evaluate_items(target.children, {});
    return delete_item(parts[0], parts[1]);
  }
  const Value* variable = variables_.find(target.text);
  if (variable == nullptr) throw NameError(fmt::format("'{}' is not defined", target.text));
  variables_.erase(variable - variables_.items.data());
}

}  // namespace kiln::repl
