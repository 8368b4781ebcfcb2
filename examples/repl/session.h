#pragma once

// Lines in, text out: what the terminal, scripts and the JSON protocol have in common.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "interpreter.h"
#include "logical_line.h"

namespace kiln::repl {

/// Runs each statement as soon as its last line is known, and writes to standard output and standard error.
class Session {
 public:
  enum class Mode : std::uint8_t { terminal, pipe, file, json };

  /// Errors in a pipe or a file give `name` and the line.
  Session(Mode mode, std::string name);

  /// As JSON, the output is always exactly one line. On a terminal an empty line ends a block, unless
  /// `is_pasted`: more input is already waiting.
  void feed(std::string_view line, bool is_pasted = false);
  /// At the end of input: runs the open block, or reports a statement that was left unfinished.
  void finish();
  bool is_continuing() const { return !line_.is_empty() || (block_ && block_->state != Block::State::ended); }
  void drop_pending();

  bool has_failed() const { return has_failed_; }
  /// After `exit()`, and after a file's first error.
  bool is_over() const { return has_exited_ || (has_failed_ && mode_ == Mode::file); }
  Interpreter& interpreter() { return interpreter_; }

 private:
  struct Source {
    std::string text;
    long first_line;
  };

  /// A statement whose indented lines may still come.
  struct Block {
    enum class State : std::uint8_t {
      open,
      /// Its first line was refused, so the others are skipped.
      refused,
      /// By an empty line. An indented line after that must not run as if it stood outside.
      ended
    };
    State state;
    Source source;
    std::string indentation;
  };

  void take(const LogicalLine& line, bool is_pasted);
  bool extend_block(const LogicalLine& line, bool is_pasted);
  void end_block();
  void start_statement(const LogicalLine& line);
  /// Reports what `work` throws, and says whether it succeeded.
  bool attempt(const Source& source, const std::function<void()>& work);
  void run(const Source& source, bool has_indented_block);
  void report(std::string_view kind, const std::string& message, long line, const std::string& excerpt = "");

  Mode mode_;
  std::string name_;
  Interpreter interpreter_;
  LogicalLine line_;
  long lines_read_ = 0;
  long line_start_ = 0;
  std::optional<Block> block_;
  /// Whether the latest statement was pasted with its prompt, so that `...` is likely to be one too.
  bool has_prompt_ = false;
  long syntax_errors_ = 0;
  /// The JSON reply to the line being fed: its first error, or else its last value.
  std::string json_error_;
  std::string json_value_;
  bool has_failed_ = false;
  bool has_exited_ = false;
};

/// Flushes, so that a loop's progress shows, and shows in order with the errors. Throws if it cannot write.
void write_output(std::string_view text);
void write_diagnostics(std::string_view text);

}  // namespace kiln::repl
