#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "parser.h"
#include "signature.h"
#include "value.h"

namespace kiln::repl {

/// The variables of the lambdas and comprehensions around an expression: a dict for each, innermost last.
using Scope = std::vector<Value>;

/// Where the values of expression statements go.
struct Echo {
  std::function<void(const Value&)> show;
  /// Off by default, since a loop's calls are made for their effects: `w.grad.zero_()`.
  bool in_loops = false;
  /// What a call of `load_state_dict` gives. Scripts written when it gave nothing keep their output.
  bool load_reports = false;
};

/// Variables, and the evaluation of parsed statements on them.
class Interpreter {
 public:
  /// With `kiln`, `torch` and `F` bound. `print` writes to `output`. If `waits`, each simple statement waits
  /// for the devices, so that an error in the data belongs to it and no variable is bound to its result.
  explicit Interpreter(void (*output)(std::string_view), bool waits = true);
  ~Interpreter();
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  /// The latest that is alive: a command's while there is one. An object calls the lambdas that it keeps
  /// through this, since it may be copied for a command, or outlive the command that made it.
  static Interpreter& running();

  void execute(const NodePtr& statement, const Echo& echo);
  Value evaluate(const NodePtr& node, const Scope& scope);
  /// Binds names in the innermost scope, if there is one.
  void assign(const Node& target, const Value& value, const Scope& scope);
  /// Calls a function, a lambda or an object.
  Value call(const Value& callee, const Arguments& arguments);

  /// The offset of the innermost statement that was running.
  std::size_t place() const { return place_; }
  void forget_place() { place_ = 0; }
  /// After a failure: waits, so that what its queued work reports is not blamed on the next statement, and
  /// skips an `else` that follows.
  void recover();

  /// By name.
  Contents& variables() { return variables_; }
  void write(std::string_view text) const { output_(text); }

  /// Remembers a device that has to be waited for. Asking every GPU would load the driver needlessly.
  void note_device(Device device);
  void synchronize_devices() const;
  /// Such a call runs eagerly, which `:explain` points out.
  void note_tracked_model() { has_tracked_model_ = true; }
  bool has_tracked_model() const { return has_tracked_model_; }
  /// Unlike its address, this is never used again.
  std::uint64_t serial() const { return serial_; }

 private:
  /// How a statement ended. `reached_else` is for a branch or a loop that has no `else` to run.
  enum class Flow : std::uint8_t { normal, reached_else, break_, continue_ };

  /// A statement on one line runs at once, and its `else` may still come on the next.
  struct MissingElse {
    bool is_branch;
    bool runs;
  };

  /// `echo` is null where values are not shown.
  Flow run(const NodePtr& statement, const Echo* echo);
  void run_simple(const NodePtr& statement, const Echo* echo);
  Flow run_branch(const Node& statement, const Echo* echo);
  Flow run_loop(const Node& statement, const Echo* echo);
  Flow run_with(const Node& statement, std::size_t first_manager, const Echo* echo);
  Entered enter(const NodePtr& manager);
  bool holds(const NodePtr& condition);
  void wait() const;

  void unpack(const Node& targets, const Value& value, const Scope& scope);
  void augment(const Node& statement);
  void import(const Node& statement);
  void remove(const Node& target);

  std::vector<Value> evaluate_items(std::span<const NodePtr> nodes, const Scope& scope);
  Arguments evaluate_arguments(const Node& call, const Scope& scope);
  Value evaluate_comparison(const Node& node, const Scope& scope);
  Value evaluate_dict(const Node& node, const Scope& scope);
  Value make_lambda(const NodePtr& node, Scope scope);
  Value call_lambda(const Value& lambda, Arguments arguments);

  void (*output_)(std::string_view);
  bool waits_;
  Contents variables_;
  std::vector<Device> devices_;
  std::size_t place_ = 0;
  std::optional<MissingElse> missing_else_;
  bool has_tracked_model_ = false;
  Interpreter* outer_;
  std::uint64_t serial_;
};

}  // namespace kiln::repl
