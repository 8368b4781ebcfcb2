#pragma once

// Finds where a statement ends without parsing it, so that even one with errors can be skipped whole.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::repl {

/// A line, with those that its open brackets, triple quotes and final backslashes join to it.
class LogicalLine {
 public:
  /// What a `...` that starts the first line is. On the others it is a prompt.
  enum class Dots : std::uint8_t { ellipsis, prompt_at_margin, prompt };

  /// Drops what editors and web pages add: a byte order mark, a carriage return, Python's prompts.
  void add(std::string_view line, Dots dots);
  bool is_empty() const { return !has_started_; }
  bool is_complete() const { return brackets_.empty() && !is_in_string_ && !has_backslash_; }

  /// With the indentation.
  const std::string& text() const { return text_; }
  std::string_view indentation() const;
  /// Without the indentation.
  std::string_view code() const { return std::string_view(text_).substr(indentation().size()); }
  std::string_view first_word() const;
  /// Whether it holds more than blanks and a comment.
  bool has_code() const { return last_ != '\0'; }
  bool ends_with_colon() const { return last_ == ':'; }
  /// Whether it stands behind `>>>`, or `...`.
  bool has_prompt() const { return has_prompt_; }

 private:
  std::string cleaned(std::string_view line, Dots dots);
  void scan();

  std::string text_;
  std::size_t scanned_ = 0;
  std::string brackets_;
  char last_ = '\0';
  bool has_started_ = false;
  bool has_prompt_ = false;
  bool is_in_string_ = false;
  bool has_backslash_ = false;
};

}  // namespace kiln::repl
