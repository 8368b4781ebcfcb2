#include "launch/warm/manifest.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "kiln/error.h"

namespace kiln::launch {
namespace {

constexpr std::string_view version_prefix = "# kiln manifest ";
constexpr std::string_view version_line = "# kiln manifest 1";
constexpr std::string_view blanks = " \t\r";

bool is_printable(char letter) { return letter >= ' ' && letter <= '~'; }

/// Keeps any bytes on one line of ASCII.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') {
      result += {'\\', letter};
    } else if (letter == '\n') {
      result += "\\n";
    } else if (is_printable(letter)) {
      result += letter;
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    }
  }
  return result;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(blanks)));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

class LineParser {
 public:
  explicit LineParser(std::string_view line) : rest_(line) {}

  ManifestEntry parse() {
    entry_.name = word();
    if (entry_.name.empty()) expected("an operation's name");
    if (accept("\"")) entry_.text = quoted_text();
    read_signature();
    if (accept("@")) {
      entry_.variant = trimmed(rest_);
      if (!std::all_of(entry_.variant.begin(), entry_.variant.end(), is_printable)) expected("a variant");
    } else if (!trimmed(rest_).empty()) {
      expected("the end of the line");
    }
    return std::move(entry_);
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    const std::string found =
        rest_.empty() ? "the end of the line" : fmt::format("'{}'", escaped(rest_.substr(0, 40)));
    throw Error(fmt::format("expected {}, got {}", what, found));
  }

  bool accept(std::string_view token) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view word() {
    rest_ = trimmed(rest_);
    const std::string_view found = rest_.substr(
        0, rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."));
    rest_.remove_prefix(found.size());
    return found;
  }

  std::string quoted_text() {
    std::string text;
    while (!rest_.starts_with('"')) {
      if (rest_.empty()) expected("a closing quote");
      text += rest_.starts_with('\\') ? escape() : take(1)[0];
    }
    if (text.empty()) expected("text between the quotes");
    take(1);
    return text;
  }

  char escape() {
    if (rest_.starts_with("\\\"") || rest_.starts_with("\\\\")) return take(2)[1];
    if (accept("\\n")) return '\n';
    unsigned char byte = 0;
    const bool is_hexadecimal =
        rest_.starts_with("\\x") && rest_.size() >= 4 &&
        std::from_chars(rest_.data() + 2, rest_.data() + 4, byte, 16).ptr == rest_.data() + 4;
    if (!is_hexadecimal) expected(R"(one of \", \\, \n and \xHH)");
    take(4);
    return static_cast<char>(byte);
  }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  DType dtype() {
    const std::string_view start = trimmed(rest_);
    if (const std::optional<DType> found = parse_dtype(word())) return *found;
    rest_ = start;
    expected("a dtype");
  }

  Role role() {
    if (accept("number ")) return Role::number;
    if (accept("counter ")) return Role::counter;
    return accept("table ") ? Role::table : Role::input;
  }

  void read_slots(bool outputs) {
    do {
      const Role next = outputs ? Role::output : role();
      if (!entry_.signature.add(next, dtype())) expected("fewer arguments");
    } while (accept(","));
  }

  void read_attributes() {
    int count = 0;
    do {
      rest_ = trimmed(rest_);
      std::int32_t value = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
      if (error != std::errc()) expected("a whole number");
      if (count == Signature::max_attributes) expected("fewer attributes");
      take(end - rest_.data());
      entry_.signature.set_attribute(count++, value);
    } while (accept(","));
  }

  void read_signature() {
    if (!accept("(")) expected("'('");
    if (!accept(")")) {
      read_slots(false);
      if (!accept(")")) expected("',' or ')'");
    }
    if (accept("->")) read_slots(true);
    if (accept("as ")) entry_.signature.set_promoted(dtype());
    if (accept("with ")) read_attributes();
  }

  std::string_view rest_;
  ManifestEntry entry_;
};

}  // namespace

std::string to_string(const ManifestEntry& entry) {
  std::string line = entry.name;
  if (!entry.text.empty()) line += fmt::format(" \"{}\"", escaped(entry.text));
  line += to_string(entry.signature);
  if (!entry.variant.empty()) line += " @ " + entry.variant;
  return line;
}

ManifestEntry parse_manifest_entry(std::string_view line) { return LineParser(line).parse(); }

void Manifest::add_text(std::string_view text, std::string_view name) {
  for (std::int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
    try {
      add_line(line);
    } catch (const Error& error) {
      throw Error(fmt::format("{}:{}: {}", name, number, error.what()));
    }
  }
}

void Manifest::add_line(std::string_view line) {
  // On any line, since manifests may have been joined with cat.
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  line = trimmed(line);
  if (line.empty() || line == version_line) return;
  if (line.starts_with(version_prefix)) {
    throw Error(fmt::format("this kiln reads version 1 of the manifest format, got '{}'; use a later kiln",
                            escaped(line.substr(version_prefix.size(), 20))));
  }
  if (line.starts_with('#')) {
    comments_.emplace(line);
  } else {
    add(parse_manifest_entry(line));
  }
}

std::string Manifest::text() const {
  std::string result = fmt::format("{}\n", version_line);
  for (const std::string& line : comments_) result.append(line).push_back('\n');
  for (const std::string& line : lines_) result.append(line).push_back('\n');
  return result;
}

}  // namespace kiln::launch
