#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "parser.h"
#include "signature.h"
#include "value.h"

namespace kiln::repl {

/// Variables, and the evaluation of parsed statements on them.
class Interpreter {
 public:
  /// With `kiln`, `torch` and `F` bound.
  Interpreter();

  /// The value of an expression, or None for any other statement. Waits for the devices, so that an error in
  /// the data belongs to this statement and no variable is bound to its result.
  Value execute(const NodePtr& statement);
  /// The same without waiting, to measure queued work.
  Value execute_queued(const NodePtr& statement);
  /// Calls a function, a lambda or an object.
  Value call(const Value& callee, const Arguments& arguments);

  /// By name.
  Contents& variables() { return variables_; }
  /// What `print` wrote since the last call.
  std::string take_output() { return std::exchange(output_, {}); }
  void write(std::string_view text) { output_ += text; }

  /// Remembers a device that has to be waited for. Asking every GPU would load the driver needlessly.
  void note_device(Device device);
  void synchronize_devices() const;
  /// After a failure: waits, so that what its queued work reports is not blamed on the next statement.
  void discard_device_errors() const;
  /// Such a call runs eagerly, which `:explain` points out.
  void note_tracked_model() { has_tracked_model_ = true; }
  bool has_tracked_model() const { return has_tracked_model_; }

 private:
  /// `locals` holds a lambda's arguments and captures.
  Value evaluate(const NodePtr& node, Contents& locals);
  std::vector<Value> evaluate_items(std::span<const NodePtr> nodes, Contents& locals);
  Value evaluate_call(const Node& node, Contents& locals);
  Value evaluate_comparison(const Node& node, Contents& locals);
  Value call_lambda(const Value& lambda, const Arguments& arguments);
  Value run_statement(const NodePtr& statement, bool wait);
  void assign(const Node& target, const Value& value);
  void unpack(const Node& targets, const Value& value);
  void augment(const Node& statement, bool wait);
  void import(const Node& statement);
  void remove(const std::vector<std::string>& names);

  Contents variables_;
  std::vector<Device> devices_;
  std::string output_;
  bool has_tracked_model_ = false;
};

}  // namespace kiln::repl
