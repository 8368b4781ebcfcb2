#pragma once

// How a line can fail. Any other exception, such as kiln::Error, counts as a refused value.

#include <cstddef>
#include <stdexcept>
#include <string>

namespace kiln::repl {

class SyntaxError : public std::runtime_error {
 public:
  SyntaxError(const std::string& message, std::size_t offset, bool incomplete = false)
      : std::runtime_error(message), offset_(offset), incomplete_(incomplete) {}

  /// The byte of the source that the caret goes under.
  std::size_t offset() const { return offset_; }
  /// Whether another line could finish the statement.
  bool incomplete() const { return incomplete_; }

 private:
  std::size_t offset_;
  bool incomplete_;
};

/// No such variable, function, attribute or keyword.
class NameError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class ValueError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Ends the program, where any other error ends only a statement.
class OutputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown by `exit()`.
class Exit : public std::exception {};

class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}
};

/// Asks the running line to stop. Safe in a signal handler.
void request_interrupt();
/// Whether a stop was asked for since the last call.
bool take_interrupt();

/// Held by each level of a recursion whose depth the user decides. It refuses before the stack runs out, and
/// is where an interrupt takes effect.
class RecursionGuard {
 public:
  RecursionGuard();
  ~RecursionGuard();
  RecursionGuard(const RecursionGuard&) = delete;
  RecursionGuard& operator=(const RecursionGuard&) = delete;
};

}  // namespace kiln::repl
