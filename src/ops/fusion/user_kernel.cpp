#include "ops/fusion/user_kernel.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/errors.h"
#include "launch/interned.h"
#include "ops/fusion/text.h"

namespace kiln {
namespace {

using ops::take_until;

constexpr OpName kernel_op = "kernel";
constexpr std::string_view source_file = "user-source";
constexpr std::string_view preamble_file = "user-preamble";

void check_identifier(std::string_view what, std::string_view name) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; };
  const auto is_allowed = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); };
  if (name.empty() || !is_letter(name[0]) || !std::all_of(name.begin(), name.end(), is_allowed)) {
    fail(kernel_op, "{} must be a C++ identifier, got '{}'", what, name);
  }
}

void check_names(const UserKernel::Fields& fields) {
  check_identifier("the name", fields.name);
  std::set<std::string_view> seen;
  for (const auto* names : {&fields.inputs, &fields.outputs}) {
    for (const std::string& name : *names) {
      check_identifier("each input and output", name);
      if (!seen.insert(name).second) fail(fields.name, "'{}' names two of the inputs and outputs", name);
    }
  }
}

std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words;
  while (!line.empty()) words.emplace_back(take_until(line, " "));
  return words;
}

/// 0 when the text does not start with a number.
std::size_t leading_number(std::string_view text) {
  std::size_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

UserKernel::Fields parse(std::string_view text) {
  UserKernel::Fields fields{.name = std::string(take_until(text, "\n"))};
  fields.inputs = words_of(take_until(text, "\n"));
  fields.outputs = words_of(take_until(text, "\n"));
  const std::size_t length = leading_number(take_until(text, "\n"));
  check_names(fields);
  if (length > text.size()) fail(fields.name, "the stored kernel is cut short");
  fields.preamble = text.substr(0, length);
  fields.source = text.substr(length);
  return fields;
}

std::string marked(std::string_view file, std::string_view text) {
  return fmt::format("#line 1 \"{}\"\n{}\n#line 1 \"generated\"\n", file, text);
}

/// The lines of `text` that the log points at. g++ and clang write "FILE:3:", and NVRTC "FILE(3)".
std::string quoted_lines(std::string_view log, std::string_view file, std::string_view text) {
  std::set<std::size_t> numbers;
  for (std::size_t at = log.find(file); at != std::string_view::npos; at = log.find(file, at + 1)) {
    numbers.insert(leading_number(log.substr(std::min(log.size(), at + file.size() + 1))));
  }
  std::string quoted;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_until(text, "\n");
    if (numbers.contains(number)) quoted += fmt::format("{}:{} | {}\n", file, number, line);
  }
  return quoted;
}

}  // namespace

std::string UserKernel::to_text(const Fields& fields) {
  check_names(fields);
  std::string text = fields.name + "\n";
  for (const auto* names : {&fields.inputs, &fields.outputs}) {
    for (const std::string& name : *names) text += (&name == names->data() ? "" : " ") + name;
    text += "\n";
  }
  return text + std::to_string(fields.preamble.size()) + "\n" + fields.preamble + fields.source;
}

UserKernel::UserKernel(std::string_view stored, const launch::Definition& of_kind)
    : text(stored), digest(digest_of(stored)), fields(parse(stored)), definition(of_kind) {
  definition.name = fields.name;
  definition.part = digest;
  definition.data = this;
  definition.text = text;
}

std::string UserKernel::marked_source() const { return marked(source_file, fields.source); }
std::string UserKernel::marked_preamble() const { return marked(preamble_file, fields.preamble); }

void UserKernel::rethrow(const Error& error) const {
  const std::string_view message = error.what();
  const std::size_t listing = message.find("\nThe source was:");
  if (listing == std::string_view::npos) throw;
  const std::string_view log = message.substr(0, listing);
  std::string lines =
      quoted_lines(log, preamble_file, fields.preamble) + quoted_lines(log, source_file, fields.source);
  // A missing brace or a wrong argument is noticed only in the generated code around the user's.
  if (lines.empty())
    lines = "The source was:\n" + fields.preamble + (fields.preamble.empty() ? "" : "\n") + fields.source;
  throw Error(fmt::format("{}\n{}", log, lines));
}

}  // namespace kiln
