// The values of expressions.

#include <algorithm>
#include <utility>

#include "attributes.h"
#include "errors.h"
#include "format.h"
#include "interpreter.h"
#include "iteration.h"
#include "library.h"
#include "operators.h"

namespace kiln::repl {

Value Interpreter::evaluate(const NodePtr& node, const Scope& scope) {
  const RecursionGuard guard;
  const auto child = [&](std::size_t i) { return evaluate(node->children[i], scope); };
  switch (node->kind) {
    case Node::Kind::literal:
      return node->literal;
    case Node::Kind::name:
      for (auto frame = scope.rbegin(); frame != scope.rend(); ++frame) {
        if (const Value* local = frame->contents().find(node->text)) return *local;
      }
      if (const Value* variable = variables_.find(node->text)) return *variable;
      return find_global(*this, node->text);
    case Node::Kind::tuple:
      return Value::sequence(Type::tuple, evaluate_items(node->children, scope));
    case Node::Kind::list:
      return Value::sequence(Type::list, evaluate_items(node->children, scope));
    case Node::Kind::slice:
      return Value::sequence(Type::slice, evaluate_items(node->children, scope));
    case Node::Kind::dict:
      return evaluate_dict(*node, scope);
    case Node::Kind::attribute:
      return read_attribute(*this, child(0), node->text);
    case Node::Kind::subscript: {
      const Value object = child(0);
      return get_item(object, child(1));
    }
    case Node::Kind::call: {
      const Value callee = child(0);
      return call(callee, evaluate_arguments(*node, scope));
    }
    case Node::Kind::unary:
      return unary_operation(*this, node->text, child(0));
    case Node::Kind::binary: {
      const Value left = child(0);
      if (node->text == "and" || node->text == "or")
        return is_true(left) == (node->text == "or") ? left : child(1);
      return binary_operation(*this, node->text, left, child(1));
    }
    case Node::Kind::comparison:
      return evaluate_comparison(*node, scope);
    case Node::Kind::conditional:
      return child(is_true(child(1)) ? 0 : 2);
    case Node::Kind::lambda:
      return make_lambda(node, scope);
    case Node::Kind::comprehension:
      return evaluate_comprehension(*this, node, scope);
    case Node::Kind::joined: {
      std::string text;
      for (std::size_t i = 0; i < node->children.size(); ++i)
        check_sequence_length(text.append(child(i).text()).size());
      return text;
    }
    case Node::Kind::field: {
      const Value value = child(0);
      return format_value(value, child(1).text(), node->text);
    }
    default:
      throw std::logic_error("the parser let a statement into an expression");
  }
}

std::vector<Value> Interpreter::evaluate_items(std::span<const NodePtr> nodes, const Scope& scope) {
  std::vector<Value> items;
  items.reserve(nodes.size());
  for (const NodePtr& node : nodes) {
    if (node->kind != Node::Kind::starred) {
      items.push_back(evaluate(node, scope));
      continue;
    }
    const std::vector<Value> more = iterate(evaluate(node->children[0], scope));
    check_sequence_length(items.size() + more.size());
    items.insert(items.end(), more.begin(), more.end());
  }
  return items;
}

Value Interpreter::evaluate_dict(const Node& node, const Scope& scope) {
  Value dict = Value::dict({}, {});
  for (std::size_t i = 0; i < node.children.size(); i += 2) {
    const bool is_unpacked = node.children[i]->kind == Node::Kind::keyword;
    const Value key = is_unpacked ? Value() : evaluate(node.children[i], scope);
    const Value value = evaluate(node.children[i + 1], scope);
    if (!is_unpacked) {
      set_item(dict, key, value);
    } else if (value.is(Type::dict)) {
      for (const Value& each : iterate(value)) set_item(dict, each, get_item(value, each));
    } else {
      throw ValueError("'**' needs a dict, got " + summary(value));
    }
  }
  return dict;
}

Arguments Interpreter::evaluate_arguments(const Node& call, const Scope& scope) {
  const auto nodes = std::span(call.children).subspan(1);
  Arguments arguments{evaluate_items(nodes.first(nodes.size() - call.names.size()), scope)};
  for (const NodePtr& keyword : nodes.last(call.names.size())) {
    const Value value = evaluate(keyword->children[0], scope);
    if (!keyword->text.empty()) {
      arguments.keywords.push_back(keyword->text);
      arguments.keyword_values.push_back(value);
      continue;
    }
    if (!value.is(Type::dict) || !value.contents().keys.empty())
      throw ValueError("'**' needs a dict whose keys are strings, got " + summary(value));
    for (const std::string& name : value.contents().names) {
      arguments.keywords.push_back(name);
      arguments.keyword_values.push_back(get_item(value, name));
    }
  }
  return arguments;
}

Value Interpreter::evaluate_comparison(const Node& node, const Scope& scope) {
  Value left = evaluate(node.children[0], scope);
  for (std::size_t i = 0;; ++i) {
    const Value right = evaluate(node.children[i + 1], scope);
    Value result = binary_operation(*this, node.names[i], left, right);
    if (i + 1 == node.names.size() || !is_true(result)) return result;
    left = right;
  }
}

Value Interpreter::call(const Value& callee, const Arguments& arguments) {
  if (callee.is(Type::lambda)) return call_lambda(callee, arguments);
  if (callee.is(Type::object)) return callee.contents().object->call(*this, arguments);
  if (!callee.is(Type::function)) throw ValueError(summary(callee) + " cannot be called");
  if (callee.items().empty()) return call_function(*this, callee.text(), arguments);
  Arguments with_receiver = arguments;
  with_receiver.positional.insert(with_receiver.positional.begin(), callee.items()[0]);
  return call_function(*this, callee.text(), with_receiver);
}

// Its scope ends with a dict of its defaults, whose place the arguments take in a call.
Value Interpreter::make_lambda(const NodePtr& node, Scope scope) {
  std::vector<Value> defaults = evaluate_items(std::span(node->children).subspan(1), scope);
  const auto names = std::span(node->names).last(defaults.size());
  scope.push_back(Value::dict({names.begin(), names.end()}, std::move(defaults)));
  return {Type::lambda, {.text = "<lambda>", .items = std::move(scope), .code = node}};
}

Value Interpreter::call_lambda(const Value& lambda, Arguments arguments) {
  const Node& code = *lambda.contents().code;
  Scope scope = lambda.items();
  for (std::size_t i = arguments.positional.size(); i < code.names.size(); ++i) {
    const Value* usual = scope.back().contents().find(code.names[i]);
    if (usual == nullptr ||
        std::count(arguments.keywords.begin(), arguments.keywords.end(), code.names[i]) > 0)
      continue;
    arguments.keywords.push_back(code.names[i]);
    arguments.keyword_values.push_back(*usual);
  }
  std::vector<Parameter> parameters;
  parameters.reserve(code.names.size());
  for (const std::string& name : code.names) parameters.push_back({name});
  Match match = match_arguments(parameters, arguments, false);
  if (!match.problem.empty()) throw ValueError("lambda: " + match.problem);
  scope.back() = Value::dict(code.names, std::move(match.values));
  return evaluate(code.children[0], scope);
}

}  // namespace kiln::repl
