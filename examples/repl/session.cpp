#include "session.h"

#include <fmt/core.h>

#include <algorithm>

#include "commands.h"
#include "errors.h"
#include "json.h"
#include "lexer.h"
#include "library.h"

namespace kiln::repl {
namespace {

std::string_view without_indent(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

/// Without what editors and web pages add: a byte order mark, a carriage return, Python's prompts.
std::string_view cleaned(std::string_view line, bool is_continuation) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  while (line.ends_with('\n') || line.ends_with('\r')) line.remove_suffix(1);
  line = without_indent(line);
  const bool has_prompt =
      line.starts_with(">>>") || (is_continuation && (line.starts_with("... ") || line == "..."));
  return has_prompt ? without_indent(line.substr(3)) : line;
}

/// The line that holds `offset`, cut to fit a terminal, with a caret under that place.
std::string excerpt_at(std::string_view source, std::size_t offset) {
  constexpr std::size_t reach = 60;
  const auto is_continuation_byte = [&](std::size_t i) {
    return i < source.size() && (source[i] & 0xc0) == 0x80;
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

bool closes_no_earlier_bracket(std::string_view line) {
  try {
    tokenize(line);
    return true;
  } catch (const SyntaxError& error) {
    return error.incomplete();
  }
}

bool is_exit(std::string_view source) {
  return source == "exit()" || source == "quit()" || source == ":quit" || source == ":q";
}

}  // namespace

Reply Session::feed(std::string_view line) {
  const bool is_inside_brackets = is_continuing() && !pending_.ends_with("\\\n");
  line = cleaned(line, is_continuing());
  // Reading the whole statement again for each row of a long table would take quadratic time.
  if (is_inside_brackets && closes_no_earlier_bracket(line)) {
    pending_.append(line).append("\n");
    return {Reply::Status::incomplete};
  }
  const std::string source = std::exchange(pending_, {}).append(line);
  if (format_ == Format::text && is_exit(source)) return {Reply::Status::exit};
  return run(source, format_ == Format::text);
}

Reply Session::finish() {
  if (!is_continuing()) return {};
  pending_.pop_back();
  return run(std::exchange(pending_, {}), false);
}

Reply Session::run(const std::string& source, bool may_continue) {
  Reply reply;
  try {
    evaluate(source, reply);
  } catch (const SyntaxError& error) {
    if (error.incomplete() && may_continue) {
      pending_ = source + "\n";
      return {Reply::Status::incomplete};
    }
    fail(reply, "syntax", error.what(), excerpt_at(source, error.offset()));
  } catch (const NameError& error) {
    fail(reply, "name", error.what());
  } catch (const std::bad_alloc&) {
    fail(reply, "value", "out of memory");
  } catch (const std::exception& error) {
    fail(reply, "value", error.what());
  }
  return reply;
}

void Session::evaluate(const std::string& source, Reply& reply) {
  const bool as_json = format_ == Format::json;
  Value result;
  if (source.starts_with(':')) {
    result = run_command(interpreter_, source);
    if (!as_json) reply.output = result.text();
  } else {
    for (const NodePtr& statement : parse(source)) {
      result = interpreter_.execute(statement);
      (as_json ? reply.diagnostics : reply.output) += interpreter_.take_output();
      if (!as_json && !result.is_none()) reply.output += repr(result) + "\n";
    }
  }
  if (as_json) reply.output = R"({"value": )" + to_json(result) + "}\n";
}

void Session::fail(Reply& reply, std::string_view kind, const std::string& message,
                   const std::string& excerpt) {
  interpreter_.discard_device_errors();
  reply.status = Reply::Status::failed;
  if (format_ == Format::json) {
    reply.diagnostics += interpreter_.take_output();
    reply.output = fmt::format("{{\"error\": {}, \"kind\": \"{}\"}}\n", json_string(message), kind);
  } else {
    reply.output += interpreter_.take_output();
    reply.diagnostics = fmt::format("{}error: {}\n{}", kind == "syntax" ? "syntax " : "", message, excerpt);
  }
}

Session::Completion Session::complete(std::string_view line) {
  std::size_t word = line.size();
  while (word > 0 && is_name_character(line[word - 1])) --word;
  std::size_t path = word;
  while (path > 0 && (is_name_character(line[path - 1]) || line[path - 1] == '.')) --path;

  std::vector<std::string> names;
  if (without_indent(line.substr(0, word)) == ":") {
    --word;
    names = command_names();
  } else if (path == word) {
    names = builtin_names();
    names.insert(names.end(), interpreter_.variables().names.begin(), interpreter_.variables().names.end());
  } else if (path + 1 == word) {
    // After a call or an index, which is not run just to learn its type: most give a tensor.
    names = tensor_attribute_names();
  } else {
    try {
      names = attribute_names(interpreter_.execute(parse(line.substr(path, word - 1 - path)).at(0)));
    } catch (const std::exception&) {
      // What has no value has no attributes to offer.
    }
  }
  const std::string_view typed = line.substr(word);
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(typed); });
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return {typed.size(), names};
}

}  // namespace kiln::repl
