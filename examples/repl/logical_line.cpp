#include "logical_line.h"

#include <algorithm>

#include "errors.h"
#include "lexer.h"
#include "string_literal.h"
#include "text.h"

namespace kiln::repl {
namespace {

/// Removes the indentation from `line`, and returns it with spaces for no-break spaces.
std::string take_indentation(std::string_view& line) {
  std::string indentation;
  while (line.starts_with(' ') || line.starts_with('\t') || line.starts_with(no_break_space)) {
    indentation += line[0] == '\t' ? '\t' : ' ';
    line.remove_prefix(line.starts_with(no_break_space) ? no_break_space.size() : 1);
  }
  return indentation;
}

}  // namespace

std::string LogicalLine::cleaned(std::string_view line, Dots dots) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  while (line.ends_with('\n') || line.ends_with('\r')) line.remove_suffix(1);
  if (is_in_string_ && !has_prompt_) return std::string(line);

  std::string_view rest = line;
  const std::string outer = take_indentation(rest);
  std::string_view after = rest.substr(std::min<std::size_t>(3, rest.size()));
  std::string inner = take_indentation(after);
  const bool has_dots = rest.starts_with("...") && (after.empty() || !inner.empty());
  const bool dots_are_prompt =
      has_started_ || dots == Dots::prompt || (dots == Dots::prompt_at_margin && outer.empty());
  if (!rest.starts_with(">>>") && !(has_dots && dots_are_prompt))
    return is_in_string_ ? std::string(line) : outer + std::string(rest);
  has_prompt_ = true;
  return inner.erase(0, inner.starts_with(' ') ? 1 : 0).append(after);
}

void LogicalLine::add(std::string_view line, Dots dots) {
  const std::string clean = cleaned(line, dots);
  const bool may_end_string = text_.ends_with('\\') || clean.find_first_of("'\"") != std::string::npos;
  text_.append(has_started_ ? "\n" : "").append(clean);
  has_started_ = true;
  // Reading a long string again for each of its lines would take quadratic time.
  if (!is_in_string_ || may_end_string) scan();
}

void LogicalLine::scan() {
  is_in_string_ = has_backslash_ = false;
  while (scanned_ < text_.size()) {
    const char c = text_[scanned_];
    std::size_t end = std::max(scanned_ + 1, word_end(text_, scanned_));
    if (c == '#') {
      scanned_ = text_.size();
      return;
    }
    if (text_.compare(scanned_, no_break_space.size(), no_break_space) == 0) {
      scanned_ += no_break_space.size();
      continue;
    }
    if (!is_one_of(c, " \t\f\n")) last_ = c == '\0' ? '?' : c;
    has_backslash_ = c == '\\';
    if (starts_string(text_, scanned_)) {
      try {
        end = read_string(text_, scanned_).end;
      } catch (const SyntaxError& error) {
        is_in_string_ = error.incomplete();
        // No further line can mend any other fault, so the statement ends here and the parser reports it.
        if (!is_in_string_) brackets_.clear();
        return;
      }
    } else if (const auto kind = std::string_view("([{").find(c); kind != std::string_view::npos) {
      brackets_ += ")]}"[kind];
    } else if (is_one_of(c, ")]}")) {
      brackets_.resize(brackets_.ends_with(c) ? brackets_.size() - 1 : 0);
    }
    scanned_ = end;
  }
}

std::string_view LogicalLine::indentation() const {
  return std::string_view(text_).substr(0, text_.find_first_not_of(" \t"));
}

std::string_view LogicalLine::first_word() const { return code().substr(0, word_end(code(), 0)); }

}  // namespace kiln::repl
