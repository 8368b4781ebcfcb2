#include "ptx/tokens.h"

#include <bit>
#include <charconv>

#include "violation.h"

namespace sim {
namespace {

bool is_word_character(char c) {
  const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  return letter || (c >= '0' && c <= '9') || c == '_' || c == '$' || c == '%' || c == '.';
}

size_t length_through(std::string_view text, std::string_view end, size_t from) {
  const size_t found = text.find(end, from);
  return found == std::string_view::npos ? text.size() : found + end.size();
}

size_t token_length(std::string_view text) {
  if (text[0] == '"') return length_through(text, "\"", 1);
  if (!is_word_character(text[0])) return 1;
  // An opcode keeps its modifiers, but ".reg.b32" is two directives.
  const bool directive = text[0] == '.';
  size_t length = 1;
  while (length < text.size()) {
    if (text.substr(length).starts_with("::")) {
      length += 2;
    } else if (is_word_character(text[length]) && !(directive && text[length] == '.')) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

template <class Number, class... Base>
Number parse(std::string_view digits, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base...);
  if (error != std::errc{} || end != digits.end()) bad_ptx("'{}' is not a number", digits);
  return value;
}

uint64_t float_bits(double value, Type type) {
  return type.bits == 64 ? std::bit_cast<uint64_t>(value)
                         : std::bit_cast<uint32_t>(static_cast<float>(value));
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  int line = 1;
  while (!text.empty()) {
    size_t length = token_length(text);
    const std::string_view word = text.substr(0, length);
    if (text.starts_with("//") || word == ".loc" || word == ".file") {
      length = length_through(text, "\n", 0);
    } else if (text.starts_with("/*")) {
      length = length_through(text, "*/", 2);
    } else if (static_cast<unsigned char>(text[0]) > ' ') {
      tokens.push_back({word, line});
    }
    for (const char c : text.substr(0, length)) line += c == '\n' ? 1 : 0;
    text.remove_prefix(length);
  }
  return tokens;
}

std::string_view Cursor::next() {
  if (done()) bad_ptx("the PTX ends in the middle of a statement");
  const std::string_view text = peek();
  rest_ = rest_.subspan(1);
  return text;
}

bool Cursor::accept(std::string_view text) {
  if (peek() != text) return false;
  next();
  return true;
}

void Cursor::expect(std::string_view text) {
  if (!accept(text)) bad_ptx("expected '{}' but found '{}' in line {}", text, peek(), line());
}

int64_t Cursor::integer() {
  const bool negative = accept("-");
  return static_cast<int64_t>(literal_bits(next(), negative, u64));
}

std::span<const Token> Cursor::braces() {
  expect("{");
  const std::span<const Token> start = rest_;
  for (int depth = 1; depth > 0;) {
    const std::string_view text = next();
    if (text == "{") ++depth;
    if (text == "}") --depth;
  }
  return start.first(start.size() - rest_.size() - 1);
}

std::optional<Type> type_named(std::string_view name) {
  if (name == "pred") return pred;
  if (name == "bf16") return bf16;
  if (name.empty()) return std::nullopt;
  const std::string_view width = name.substr(1);
  if (width != "8" && width != "16" && width != "32" && width != "64") return std::nullopt;
  const int bits = parse<int>(width);
  if (name[0] == 'b' || name[0] == 'u') return Type{Type::unsigned_int, bits};
  if (name[0] == 's') return Type{Type::signed_int, bits};
  if (name[0] == 'f') return Type{Type::floating, bits};
  return std::nullopt;
}

bool is_number(std::string_view text) { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }

uint64_t literal_bits(std::string_view text, bool negative, Type type) {
  const double sign = negative ? -1 : 1;
  if (text.starts_with("0f") || text.starts_with("0F")) {
    const auto bits = parse<uint32_t>(text.substr(2), 16);
    return type.bits != 64 && !negative ? bits : float_bits(sign * std::bit_cast<float>(bits), type);
  }
  if (text.starts_with("0d") || text.starts_with("0D")) {
    const auto bits = parse<uint64_t>(text.substr(2), 16);
    return type.bits == 64 && !negative ? bits : float_bits(sign * std::bit_cast<double>(bits), type);
  }
  if (text.find('.') != std::string_view::npos) return float_bits(sign * parse<double>(text), type);
  if (text.ends_with('U')) text.remove_suffix(1);
  uint64_t value = 0;
  if (text.starts_with("0x") || text.starts_with("0X")) {
    value = parse<uint64_t>(text.substr(2), 16);
  } else {
    value = parse<uint64_t>(text, text.starts_with('0') ? 8 : 10);
  }
  if (type == pred) return value != 0 ? ~uint32_t{0} : 0;
  return negative ? -value : value;
}

}  // namespace sim
