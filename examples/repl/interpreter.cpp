#include "interpreter.h"

#include <fmt/core.h>

#include <algorithm>

#include "errors.h"
#include "kiln/error.h"
#include "library.h"
#include "operators.h"

namespace kiln::repl {
namespace {

void set_variable(Contents& scope, const std::string& name, const Value& value) {
  if (Value* existing = scope.find(name)) {
    *existing = value;
  } else {
    scope.names.push_back(name);
    scope.items.push_back(value);
  }
}

Value read_attribute(Interpreter& interpreter, const Value& object, std::string_view name) {
  if (object.is(Type::object)) {
    if (std::optional<Value> own = object.contents().object->attribute(interpreter, name)) return *own;
  }
  return get_attribute(interpreter, object, name);
}

void write_attribute(Interpreter& interpreter, const Value& object, std::string_view name,
                     const Value& value) {
  if (object.is(Type::object) && object.contents().object->set_attribute(interpreter, name, value)) return;
  set_attribute(interpreter, object, name, value);
}

}  // namespace

Interpreter::Interpreter() {
  const Value torch(Type::module, {.text = "torch"});
  variables_.names = {"kiln", "torch", "F"};
  variables_.items = {torch, torch, Value(Type::module, {.text = "torch.nn.functional"})};
}

void Interpreter::note_device(Device device) {
  if (std::find(devices_.begin(), devices_.end(), device) == devices_.end()) devices_.push_back(device);
}

void Interpreter::synchronize_devices() const {
  for (const Device device : devices_) synchronize(device);
}

void Interpreter::discard_device_errors() const {
  for (const Device device : devices_) {
    try {
      synchronize(device);
    } catch (const Error&) {
      // The statement has already failed with an error of its own.
    }
  }
}

Value Interpreter::execute(const NodePtr& statement) {
  Value result = run_statement(statement, true);
  synchronize_devices();
  return result;
}

Value Interpreter::execute_queued(const NodePtr& statement) { return run_statement(statement, false); }

Value Interpreter::run_statement(const NodePtr& statement, bool wait) {
  Contents no_locals;
  switch (statement->kind) {
    case Node::Kind::assignment: {
      const Value value = evaluate(statement->children.back(), no_locals);
      if (wait) synchronize_devices();
      for (std::size_t i = 0; i + 1 < statement->children.size(); ++i) assign(*statement->children[i], value);
      return {};
    }
    case Node::Kind::augmented:
      augment(*statement, wait);
      return {};
    case Node::Kind::import:
      import(*statement);
      return {};
    case Node::Kind::deletion:
      remove(statement->names);
      return {};
    default:
      return evaluate(statement, no_locals);
  }
}

void Interpreter::assign(const Node& target, const Value& value) {
  Contents no_locals;
  if (target.kind == Node::Kind::name) {
    set_variable(variables_, target.text, value);
  } else if (target.kind == Node::Kind::attribute) {
    write_attribute(*this, evaluate(target.children[0], no_locals), target.text, value);
  } else if (target.kind == Node::Kind::subscript) {
    const std::vector<Value> parts = evaluate_items(target.children, no_locals);
    set_item(parts[0], parts[1], value);
  } else {
    unpack(target, value);
  }
}

void Interpreter::unpack(const Node& targets, const Value& value) {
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
      assign(*target->children[0], Value::sequence(Type::list, std::vector(next, end)));
      next = end;
    } else {
      assign(*target, *next++);
    }
  }
}

void Interpreter::augment(const Node& statement, bool wait) {
  Contents no_locals;
  const NodePtr& target = statement.children[0];
  const auto updated = [&](const Value& old) {
    Value result =
        augmented_operation(*this, statement.text, old, evaluate(statement.children[1], no_locals));
    if (wait) synchronize_devices();
    return result;
  };
  // The object and the index are evaluated once, for both reading and writing.
  const std::vector<Value> parts = evaluate_items(target->children, no_locals);
  if (target->kind == Node::Kind::name) {
    set_variable(variables_, target->text, updated(evaluate(target, no_locals)));
  } else if (target->kind == Node::Kind::attribute) {
    write_attribute(*this, parts[0], target->text, updated(read_attribute(*this, parts[0], target->text)));
  } else {
    set_item(parts[0], parts[1], updated(get_item(parts[0], parts[1])));
  }
}

void Interpreter::import(const Node& statement) {
  const std::string root = statement.text.substr(0, statement.text.find('.'));
  if (root != "kiln" && root != "torch" && root != "math") {
    throw NameError(fmt::format("no module '{}'; there are kiln, torch and math", root));
  }
  const std::string real_root = root == "kiln" ? "torch" : root;
  const Value imported = find_global(*this, real_root + statement.text.substr(root.size()));
  if (statement.names.empty()) {
    set_variable(variables_, root, find_global(*this, real_root));
  } else {
    set_variable(variables_, statement.names[0], imported);
  }
}

void Interpreter::remove(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const Value* variable = variables_.find(name);
    if (variable == nullptr) throw NameError(fmt::format("'{}' is not defined", name));
    const std::ptrdiff_t position = variable - variables_.items.data();
    variables_.items.erase(variables_.items.begin() + position);
    variables_.names.erase(variables_.names.begin() + position);
  }
}

Value Interpreter::evaluate(const NodePtr& node, Contents& locals) {
  const RecursionGuard guard;
  const auto child = [&](std::size_t i) { return evaluate(node->children[i], locals); };
  switch (node->kind) {
    case Node::Kind::literal:
      return node->literal;
    case Node::Kind::name:
      if (const Value* local = locals.find(node->text)) return *local;
      if (const Value* variable = variables_.find(node->text)) return *variable;
      return find_global(*this, node->text);
    case Node::Kind::tuple:
      return Value::sequence(Type::tuple, evaluate_items(node->children, locals));
    case Node::Kind::list:
      return Value::sequence(Type::list, evaluate_items(node->children, locals));
    case Node::Kind::slice:
      return Value::sequence(Type::slice, evaluate_items(node->children, locals));
    case Node::Kind::dict: {
      const std::vector<Value> parts = evaluate_items(node->children, locals);
      Value dict = Value::dict({}, {});
      for (std::size_t i = 0; i < parts.size(); i += 2) set_item(dict, parts[i], parts[i + 1]);
      return dict;
    }
    case Node::Kind::attribute:
      return read_attribute(*this, child(0), node->text);
    case Node::Kind::subscript: {
      const Value object = child(0);
      return get_item(object, child(1));
    }
    case Node::Kind::call:
      return evaluate_call(*node, locals);
    case Node::Kind::unary:
      return unary_operation(*this, node->text, child(0));
    case Node::Kind::binary: {
      const Value left = child(0);
      if (node->text == "and" || node->text == "or")
        return is_true(left) == (node->text == "or") ? left : child(1);
      return binary_operation(*this, node->text, left, child(1));
    }
    case Node::Kind::comparison:
      return evaluate_comparison(*node, locals);
    case Node::Kind::conditional:
      return child(is_true(child(1)) ? 0 : 2);
    case Node::Kind::lambda:
      return {Type::lambda, {.text = "<lambda>", .items = locals.items, .names = locals.names, .code = node}};
    default:
      throw std::logic_error("the parser let a statement into an expression");
  }
}

std::vector<Value> Interpreter::evaluate_items(std::span<const NodePtr> nodes, Contents& locals) {
  std::vector<Value> items;
  items.reserve(nodes.size());
  for (const NodePtr& node : nodes) {
    if (node->kind != Node::Kind::starred) {
      items.push_back(evaluate(node->kind == Node::Kind::keyword ? node->children[0] : node, locals));
      continue;
    }
    const std::vector<Value> more = iterate(evaluate(node->children[0], locals));
    check_sequence_length(items.size() + more.size());
    items.insert(items.end(), more.begin(), more.end());
  }
  return items;
}

Value Interpreter::evaluate_call(const Node& node, Contents& locals) {
  const Value callee = evaluate(node.children[0], locals);
  const auto arguments = std::span(node.children).subspan(1);
  const std::size_t positional = arguments.size() - node.names.size();
  return call(callee, {evaluate_items(arguments.first(positional), locals), node.names,
                       evaluate_items(arguments.subspan(positional), locals)});
}

Value Interpreter::evaluate_comparison(const Node& node, Contents& locals) {
  Value left = evaluate(node.children[0], locals);
  for (std::size_t i = 0;; ++i) {
    const Value right = evaluate(node.children[i + 1], locals);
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

Value Interpreter::call_lambda(const Value& lambda, const Arguments& arguments) {
  const Node& code = *lambda.contents().code;
  std::vector<Parameter> parameters;
  parameters.reserve(code.names.size());
  for (const std::string& name : code.names) parameters.push_back({name});
  const Match match = match_arguments(parameters, arguments, false);
  if (!match.problem.empty()) throw ValueError("lambda: " + match.problem);
  Contents locals = lambda.contents();
  for (std::size_t i = 0; i < parameters.size(); ++i) set_variable(locals, code.names[i], match.values[i]);
  return evaluate(code.children[0], locals);
}

}  // namespace kiln::repl
