#include "session.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "commands.h"
#include "errors.h"
#include "json.h"
#include "text.h"

namespace kiln::repl {
namespace {

/// The line that holds `offset`, cut to fit a terminal, with a caret under that place.
std::string excerpt_at(std::string_view source, std::size_t offset) {
  constexpr std::size_t reach = 60;
  const auto is_continuation_byte = [&](std::size_t i) {
    return i < source.size() && !starts_character(source[i]);
  };
  const std::size_t line_start = source.substr(0, offset).rfind('\n') + 1;
  std::size_t start = std::max(line_start, offset - std::min(offset, reach));
  std::size_t end = std::min({source.find('\n', offset), source.size(), offset + reach});
  while (start < offset && is_continuation_byte(start)) ++start;
  while (end > offset && is_continuation_byte(end)) --end;
  std::string indent;
  for (std::size_t i = start; i < offset; ++i) {
    if (!is_continuation_byte(i)) indent += source[i] == '\t' ? '\t' : ' ';
  }
  return fmt::format("  {}\n  {}^\n", source.substr(start, end - start), indent);
}

bool is_exit(std::string_view source) {
  return source == "exit()" || source == "quit()" || source == ":quit" || source == ":q";
}

bool starts_clause(std::string_view word) {
  return word == "else" || word == "elif" || word == "except" || word == "finally";
}

bool starts_block(std::string_view word) {
  constexpr std::string_view keywords[] = {"if", "for", "while", "with", "def", "class", "try", "async"};
  return starts_clause(word) || std::count(std::begin(keywords), std::end(keywords), word) > 0;
}

}  // namespace

void write_output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  // Ctrl-C cuts a write to a slow terminal short.
  if (errno != EINTR) throw OutputError(std::string("cannot write the output: ") + std::strerror(errno));
  std::clearerr(stdout);
}

void write_diagnostics(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

Session::Session(Mode mode, std::string name)
    : mode_(mode),
      name_(std::move(name)),
      interpreter_(mode == Mode::json ? write_diagnostics : write_output) {}

void Session::feed(std::string_view line, bool is_pasted) {
  using Dots = LogicalLine::Dots;
  ++lines_read_;
  if (line_.is_empty()) line_start_ = lines_read_;
  line_.add(line, has_prompt_ ? Dots::prompt : block_ ? Dots::prompt_at_margin : Dots::ellipsis);

  // JSON's lines stand alone outside blocks, and an empty one always ends what is pending.
  const bool may_continue =
      mode_ != Mode::json || (block_ && block_->state == Block::State::open && !line.empty() && line != "\r");
  if (line_.is_complete() || !may_continue) take(std::exchange(line_, {}), is_pasted);
  if (mode_ != Mode::json) return;
  const std::string value = json_value_.empty() ? "null" : std::exchange(json_value_, {});
  const std::string_view pending = is_continuing() ? R"(, "pending": true)" : "";
  write_output(json_error_.empty() ? fmt::format("{{\"value\": {}{}}}\n", value, pending)
                                   : std::exchange(json_error_, {}));
}

void Session::finish() {
  if (!line_.is_empty() && !is_over()) take(std::exchange(line_, {}), false);
  if (block_ && !is_over()) end_block();
  // No line of input is left to answer.
  write_diagnostics(json_error_);
}

void Session::drop_pending() {
  line_ = {};
  if (block_) block_->state = Block::State::ended;
}

void Session::take(const LogicalLine& line, bool is_pasted) {
  if (block_ && extend_block(line, is_pasted)) return;
  if (block_) end_block();
  block_.reset();
  if (line.has_code() && !is_over()) start_statement(line);
}

bool Session::extend_block(const LogicalLine& line, bool is_pasted) {
  const bool is_inner = !block_->indentation.starts_with(line.indentation());
  const bool is_clause = line.indentation() == block_->indentation && starts_clause(line.first_word());
  if (line.has_code() && !is_inner && (!is_clause || block_->state == Block::State::ended)) return false;
  if (block_->state == Block::State::open) block_->source.text.append("\n").append(line.text());
  if (line.has_code() && (block_->state == Block::State::ended ||
                          (block_->state == Block::State::refused && mode_ == Mode::json))) {
    report("syntax",
           block_->state == Block::State::ended
               ? "this line is indented, but its block has ended; it was not run"
               : "this line's block was refused; it was not run",
           line_start_);
  }
  const bool is_typed = mode_ == Mode::json || (mode_ == Mode::terminal && !is_pasted);
  if (is_typed && (line.text().empty() || !line.is_complete())) end_block();
  return true;
}

void Session::end_block() {
  if (std::exchange(block_->state, Block::State::ended) == Block::State::open) run(block_->source, true);
}

void Session::start_statement(const LogicalLine& line) {
  has_prompt_ = line.has_prompt();
  if (mode_ != Mode::json && is_exit(line.code())) {
    has_exited_ = true;
    return;
  }
  Block block{Block::State::open, {line.text(), line_start_}, std::string(line.indentation())};
  const bool is_command = line.code().starts_with(':');
  const bool opens_block = line.ends_with_colon() && line.is_complete() && line.code() != ":";
  if (opens_block && !is_command) {
    // A fault in the first line is reported before the others are typed.
    const std::string alone = fmt::format("{}\n{} pass", line.text(), line.indentation());
    const auto check = [&] { parse(starts_block(line.first_word()) ? alone : line.text()); };
    if (!attempt({alone, line_start_}, check)) block.state = Block::State::refused;
    block_ = std::move(block);
    return;
  }
  const long syntax_errors = syntax_errors_;
  run(block.source, false);
  if (syntax_errors_ == syntax_errors || !(opens_block || starts_block(line.first_word()))) return;
  // Probably a block's first line without its colon.
  block.state = mode_ == Mode::pipe ? Block::State::refused : Block::State::ended;
  block_ = std::move(block);
}

void Session::run(const Source& source, bool has_indented_block) {
  const bool as_json = mode_ == Mode::json;
  Value last;
  const auto show = [&](const Value& value) {
    if (as_json) last = value;
    if (!as_json && !value.is_none()) write_output(repr(value) + "\n");
  };
  const Echo echo{.show = show,
                  .in_loops = mode_ == Mode::terminal && !has_indented_block,
                  .load_reports = mode_ == Mode::terminal};
  attempt(source, [&] {
    if (source.text[source.text.find_first_not_of(" \t")] == ':') {
      last = run_command(interpreter_, source.text);
      if (!as_json) write_output(last.text());
    } else {
      for (const NodePtr& statement : parse(source.text)) {
        last = {};
        const bool is_docstring = statement->kind == Node::Kind::literal && statement->text == "triple";
        if (!is_docstring || mode_ != Mode::file) interpreter_.execute(statement, echo);
      }
    }
    if (as_json) json_value_ = to_json(last);
  });
}

bool Session::attempt(const Source& source, const std::function<void()>& work) {
  const auto line_of = [&](std::size_t offset) {
    const std::string_view before = std::string_view(source.text).substr(0, offset);
    return source.first_line + std::count(before.begin(), before.end(), '\n');
  };
  interpreter_.forget_place();
  try {
    work();
    return true;
  } catch (const OutputError&) {
    throw;
  } catch (const Exit&) {
    has_exited_ = mode_ != Mode::json;
    if (!has_exited_) report("name", "there is no exit() with --json; close the input", 0);
    return has_exited_;
  } catch (const SyntaxError& error) {
    ++syntax_errors_;
    report("syntax", error.what(), line_of(error.offset()), excerpt_at(source.text, error.offset()));
  } catch (const NameError& error) {
    report("name", error.what(), line_of(interpreter_.place()));
  } catch (const std::bad_alloc&) {
    report("value", "out of memory", line_of(interpreter_.place()));
  } catch (const std::exception& error) {
    report("value", error.what(), line_of(interpreter_.place()));
  }
  interpreter_.recover();
  return false;
}

void Session::report(std::string_view kind, const std::string& message, long line,
                     const std::string& excerpt) {
  if (mode_ == Mode::json) {
    if (json_error_.empty())
      json_error_ = fmt::format("{{\"error\": {}, \"kind\": \"{}\"}}\n", json_string(message), kind);
    return;
  }
  has_failed_ = true;
  const std::string place = mode_ == Mode::terminal ? "" : fmt::format("{}:{}: ", name_, line);
  write_diagnostics(
      fmt::format("{}{}error: {}\n{}", place, kind == "syntax" ? "syntax " : "", message, excerpt));
}

}  // namespace kiln::repl
