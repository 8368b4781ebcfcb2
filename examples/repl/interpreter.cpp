#include "interpreter.h"

#include <algorithm>
#include <utility>

#include "errors.h"
#include "kiln/error.h"

namespace kiln::repl {
namespace {

Interpreter* running_interpreter = nullptr;
std::uint64_t interpreters_made = 0;

}  // namespace

Interpreter::Interpreter(void (*output)(std::string_view), bool waits)
    : output_(output), waits_(waits), outer_(running_interpreter), serial_(++interpreters_made) {
  const Value torch(Type::module, {.text = "torch"});
  variables_.names = {"kiln", "torch", "F"};
  variables_.items = {torch, torch, Value(Type::module, {.text = "torch.nn.functional"})};
  running_interpreter = this;
}

Interpreter::~Interpreter() { running_interpreter = outer_; }

void Interpreter::note_device(Device device) {
  if (std::find(devices_.begin(), devices_.end(), device) == devices_.end()) devices_.push_back(device);
}

void Interpreter::synchronize_devices() const {
  for (const Device device : devices_) synchronize(device);
}

void Interpreter::wait() const {
  if (waits_) synchronize_devices();
}

void Interpreter::recover() {
  missing_else_ = {.is_branch = true, .runs = false};
  for (const Device device : devices_) {
    try {
      synchronize(device);
    } catch (const Error&) {
      // The statement has already failed with an error of its own.
    }
  }
}

Interpreter& Interpreter::running() { return *running_interpreter; }

void Interpreter::execute(const NodePtr& statement, const Echo& echo) {
  const bool is_branch = statement->kind == Node::Kind::branch;
  const bool is_clause = is_branch && statement->text != "if";
  const std::optional<MissingElse> before = std::exchange(missing_else_, {});
  if (is_clause && (!before || (statement->text == "elif" && !before->is_branch)))
    throw SyntaxError("'" + statement->text + "' follows no 'if'", statement->offset);
  const Flow flow = is_clause && !before->runs ? Flow::normal : run(statement, &echo);
  const bool is_loop = statement->kind == Node::Kind::for_loop || statement->kind == Node::Kind::while_loop;
  if ((is_branch || is_loop) && !statement->has_else())
    missing_else_ = {is_branch, flow == Flow::reached_else};
}

}  // namespace kiln::repl
