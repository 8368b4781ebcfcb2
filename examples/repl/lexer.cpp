#include "lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>

#include "errors.h"
#include "text.h"

namespace kiln::repl {
namespace {

// Longest first, so that the first match is the right one.
constexpr std::string_view symbols[] = {"**=", "//=", "<<=", ">>=", "**", "//", "<<", ">>", "<=", ">=", "==",
                                        "!=",  "+=",  "-=",  "*=",  "/=", "%=", "&=", "|=", "^=", "@=", ":="};
constexpr std::string_view single_symbols = "()[]{},:;.=+-*/%&|^~@<>!";
constexpr std::string_view reserved_words[] = {
    "and",    "as",   "assert", "async",  "await",  "break",   "class",    "continue",
    "def",    "del",  "elif",   "else",   "except", "finally", "for",      "from",
    "global", "if",   "import", "in",     "is",     "lambda",  "nonlocal", "not",
    "or",     "pass", "raise",  "return", "try",    "while",   "with",     "yield"};

/// A large number for what is no digit in any base.
int digit_value(char c) {
  if (is_digit(c)) return c - '0';
  return to_lower(c) >= 'a' && to_lower(c) <= 'f' ? to_lower(c) - 'a' + 10 : 99;
}

/// `text` without the underscores that stand between digits. Any other stays, and makes the number invalid.
std::string without_separators(std::string_view text, int base) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool separates = text[i] == '_' && i > 0 && i + 1 < text.size() &&
                           digit_value(text[i - 1]) < base && digit_value(text[i + 1]) < base;
    if (!separates) result += text[i];
  }
  return result;
}

class Lexer {
 public:
  Lexer(std::string_view source, std::size_t start) : source_(source), position_(start), line_start_(start) {}

  std::vector<Token> run() {
    std::vector<Token> tokens;
    for (skip_blanks(); position_ < source_.size(); skip_blanks()) {
      if (line_start_) tokens.push_back(line(*std::exchange(line_start_, {})));
      tokens.push_back(next());
    }
    if (!open_brackets_.empty()) {
      const std::size_t offset = open_brackets_.back();
      throw SyntaxError(fmt::format("'{}' was never closed", source_[offset]), offset, true);
    }
    const std::size_t end = tokens.empty() ? 0 : tokens.back().offset + tokens.back().text.size();
    tokens.push_back({.offset = end});
    return tokens;
  }

 private:
  char peek(std::size_t ahead = 0) const {
    return position_ + ahead < source_.size() ? source_[position_ + ahead] : '\0';
  }

  void skip_blanks() {
    while (position_ < source_.size()) {
      if (peek() == '#') {
        position_ = std::min(source_.find_first_of("\r\n", position_), source_.size());
      } else if (source_.substr(position_).starts_with(no_break_space)) {
        position_ += no_break_space.size();
      } else if (peek() == '\\' && position_ + 1 == source_.size()) {
        throw SyntaxError("nothing follows the backslash", position_, true);
      } else if (peek() == '\\' && peek(1) == '\n') {
        position_ += 2;
      } else if (is_one_of(peek(), " \t\f\n")) {
        if (source_[position_++] == '\n' && open_brackets_.empty()) line_start_ = position_;
      } else {
        return;
      }
    }
  }

  Token finish(Token::Kind kind, Value literal = {}) const {
    return {kind, source_.substr(start_, position_ - start_), start_, std::move(literal)};
  }

  Token line(std::size_t start) const {
    return {Token::Kind::line, source_.substr(start, source_.find_first_not_of(" \t", start) - start),
            position_};
  }

  Token next() {
    start_ = position_;
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return number();
    if (starts_string(source_, position_)) return string();
    if (is_name_character(peek())) return word();
    return symbol();
  }

  Token word() {
    position_ = word_end(source_, position_);
    const std::string_view text = source_.substr(start_, position_ - start_);
    if (text == "None") return finish(Token::Kind::literal);
    if (text == "True" || text == "False") return finish(Token::Kind::literal, text == "True");
    const bool reserved = std::count(std::begin(reserved_words), std::end(reserved_words), text) > 0;
    return finish(reserved ? Token::Kind::symbol : Token::Kind::name);
  }

  void skip_digits() {
    while (is_digit(peek()) || peek() == '_') ++position_;
  }

  Token number() {
    const auto prefix =
        peek() == '0' ? std::string_view("box").find(to_lower(peek(1))) : std::string_view::npos;
    skip_digits();
    const std::size_t integer_end = position_;
    if (peek() == '.') {
      ++position_;
      skip_digits();
    }
    if (to_lower(peek()) == 'e' && (peek(1) == '+' || peek(1) == '-')) position_ += 2;
    const bool has_point_or_sign = position_ > integer_end;
    while (is_name_character(peek())) ++position_;

    const std::string_view text = source_.substr(start_, position_ - start_);
    Value value;
    if (prefix != std::string_view::npos) {
      constexpr int bases[] = {2, 8, 16};
      value = read_integer(text.substr(2), bases[prefix]);
    } else if (has_point_or_sign || text.find_first_of("eE") != std::string_view::npos) {
      value = read_float(text);
    } else if (text[0] != '0' || text.find_first_not_of("0_") == std::string_view::npos) {
      value = read_integer(text, 10);
    }
    if (value.is_none()) throw SyntaxError("not a float, or an integer below 2**127", start_);
    return finish(Token::Kind::literal, value);
  }

  Token string() {
    StringLiteral literal = read_string(source_, start_);
    if (literal.fault) throw SyntaxError(literal.fault->what(), literal.fault->offset());
    position_ = literal.end;
    Token token = finish(Token::Kind::string);
    token.pieces = std::move(literal.pieces);
    return token;
  }

  Token symbol() {
    const std::string_view rest = source_.substr(position_);
    if (rest.starts_with("...")) {
      position_ += 3;
      return finish(Token::Kind::literal, Value::ellipsis());
    }
    for (const std::string_view symbol : symbols) {
      if (rest[0] != symbol[0] || !rest.starts_with(symbol)) continue;
      position_ += symbol.size();
      return finish(Token::Kind::symbol);
    }
    if (static_cast<unsigned char>(peek()) >= 0x80 || peek() == '\0') {
      throw SyntaxError("only strings and comments may hold more than ASCII, and the text must be UTF-8",
                        start_);
    }
    if (single_symbols.find(peek()) == std::string_view::npos)
      throw SyntaxError("unexpected character", start_);
    match_brackets();
    ++position_;
    return finish(Token::Kind::symbol);
  }

  void match_brackets() {
    constexpr std::string_view openers = "([{";
    if (openers.find(peek()) != std::string_view::npos) open_brackets_.push_back(position_);
    const auto closer = std::string_view(")]}").find(peek());
    if (closer == std::string_view::npos) return;
    if (open_brackets_.empty() || source_[open_brackets_.back()] != openers[closer]) {
      throw SyntaxError(fmt::format("'{}' matches no '{}'", peek(), openers[closer]), position_);
    }
    open_brackets_.pop_back();
  }

  std::string_view source_;
  std::size_t position_;
  /// Until the first token of a logical line.
  std::optional<std::size_t> line_start_;
  std::size_t start_ = 0;
  std::vector<std::size_t> open_brackets_;
};

}  // namespace

std::size_t word_end(std::string_view source, std::size_t start) {
  while (start < source.size() && is_name_character(source[start])) ++start;
  return start;
}

Value read_float(std::string_view text) {
  const std::string plain = without_separators(text, 10);
  // strtod also reads hexadecimal and "nan(...)", which Python does not.
  if (plain.empty() || plain.find_first_of("xX(") != std::string::npos) return {};
  char* end = nullptr;
  const double number = std::strtod(plain.c_str(), &end);
  return end == plain.c_str() + plain.size() ? Value(number) : Value();
}

Value read_integer(std::string_view digits, int base) {
  Int number = 0;
  for (const char c : without_separators(digits, base)) {
    const int digit = digit_value(c);
    if (digit >= base || __builtin_mul_overflow(number, base, &number)) return {};
    if (__builtin_add_overflow(number, digit, &number)) return {};
  }
  return digits.empty() ? Value() : Value::from_int(number);
}

std::vector<Token> tokenize(std::string_view source, std::size_t start) { return Lexer(source, start).run(); }

}  // namespace kiln::repl
