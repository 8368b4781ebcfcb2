#pragma once

// Lines in, text out: what the terminal, scripts and the JSON protocol have in common.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter.h"

namespace kiln::repl {

struct Reply {
  enum class Status : std::uint8_t { done, failed, incomplete, exit };

  Status status = Status::done;
  /// For standard output and for standard error. Each is empty or as `print` left it.
  std::string output{};
  std::string diagnostics{};
};

class Session {
 public:
  enum class Format : std::uint8_t { text, json };

  explicit Session(Format format) : format_(format) {}

  /// Runs a line. As text, one that leaves a bracket open is `incomplete`, and the next continues it. As
  /// JSON, the output is always exactly one line.
  Reply feed(std::string_view line);
  /// At the end of input: reports a statement that was left open.
  Reply finish();
  bool is_continuing() const { return !pending_.empty(); }
  void drop_pending() { pending_.clear(); }

  struct Completion {
    /// The length of the word at the end of the line, which each candidate starts with.
    std::size_t typed = 0;
    std::vector<std::string> candidates{};
  };
  /// Calls nothing that the user wrote, so it changes nothing.
  Completion complete(std::string_view line);

 private:
  Reply run(const std::string& source, bool may_continue);
  void evaluate(const std::string& source, Reply& reply);
  void fail(Reply& reply, std::string_view kind, const std::string& message, const std::string& excerpt = "");

  Format format_;
  Interpreter interpreter_;
  std::string pending_;
};

}  // namespace kiln::repl
