#include "string_literal.h"

#include <algorithm>
#include <string>

#include "lexer.h"
#include "text.h"

namespace kiln::repl {
namespace {

constexpr int max_field_nesting = 20;

class StringReader {
 public:
  StringReader(std::string_view source, std::size_t start, int nesting)
      : source_(source), start_(start), position_(start), nesting_(nesting) {}

  StringLiteral run() {
    for (; is_letter(peek()); ++position_) {
      is_raw_ = is_raw_ || to_lower(peek()) == 'r';
      has_fields_ = has_fields_ || to_lower(peek()) == 'f';
      if (to_lower(peek()) == 'b') note("bytes are not supported; leave out the 'b'", position_);
    }
    quote_ = source_.substr(position_, peek(1) == peek() && peek(2) == peek() ? 3 : 1);
    position_ += quote_.size();
    result_.pieces = pieces(false);
    result_.end = position_ + quote_.size();
    return std::move(result_);
  }

 private:
  char peek(std::size_t ahead = 0) const {
    return position_ + ahead < source_.size() ? source_[position_ + ahead] : '\0';
  }

  bool at_quote() const { return source_.substr(position_).starts_with(quote_); }

  void note(const std::string& message, std::size_t offset) {
    if (!result_.fault) result_.fault.emplace(message, offset);
  }

  void check_open() const {
    const bool is_triple = quote_.size() == 3;
    if (position_ >= source_.size() || (peek() == '\n' && !is_triple))
      throw SyntaxError("the string is never closed", start_, is_triple);
  }

  /// Up to the closing quote, or to the brace that ends a field's format.
  std::vector<StringPiece> pieces(bool is_spec) {
    std::vector<StringPiece> result(1);
    for (check_open(); !at_quote() && !(is_spec && peek() == '}'); check_open()) {
      const char c = source_[position_++];
      if (c == '\\') {
        result.back().text += escape();
      } else if (!has_fields_ || !is_one_of(c, "{}")) {
        result.back().text += c;
      } else if (!is_spec && peek() == c) {
        result.back().text += source_[position_++];
      } else if (c == '}') {
        note("a '}' in an f-string is written '}}'", position_ - 1);
      } else {
        field(result.back());
        result.emplace_back();
      }
    }
    return result;
  }

  /// The text that the characters after a backslash stand for.
  std::string escape() {
    if (position_ == source_.size()) throw SyntaxError("the string is never closed", start_, true);
    if (has_fields_ && is_one_of(peek(), "{}")) return "\\";
    const char c = source_[position_++];
    if (is_raw_) return {'\\', c};
    if (c == '\n') return {};
    if (const auto simple = std::string_view("\\'\"abfnrtv").find(c); simple != std::string_view::npos)
      return {"\\'\"\a\b\f\n\r\t\v"[simple]};
    if (c >= '0' && c <= '7') {
      char32_t code = c - '0';
      for (int i = 1; i < 3 && peek() >= '0' && peek() <= '7'; ++i)
        code = code * 8 + (source_[position_++] - '0');
      return to_utf8(code);
    }
    // Python keeps the backslash of an escape that it does not know.
    if (!is_one_of(c, "xuU")) return {'\\', c};
    const std::size_t count = c == 'x' ? 2 : c == 'u' ? 4 : 8;
    const std::string_view digits = source_.substr(position_, count);
    const Value code = digits.size() == count ? read_integer(digits, 16) : Value();
    if (code.is_none() || code.integer() > last_code_point) {
      note("the escape needs " + std::to_string(count) + " hex digits of a character", position_ - 2);
      return {};
    }
    position_ += count;
    return to_utf8(static_cast<char32_t>(code.integer()));
  }

  void field(StringPiece& piece) {
    const std::size_t brace = position_ - 1;
    if (++nesting_ > max_field_nesting) {
      throw SyntaxError(
          "the f-string is nested too deeply; the limit is " + std::to_string(max_field_nesting), brace);
    }
    piece.has_field = true;
    piece.start = position_;
    skip_expression(brace);
    piece.end = position_;
    if (peek() == '=') {
      position_ = std::min(source_.find_first_not_of(' ', position_ + 1), source_.size());
      piece.text += source_.substr(piece.start, position_ - piece.start);
      if (peek() != ':') piece.conversion = "r";
    }
    if (peek() == '!') {
      if (!is_one_of(peek(1), "rs")) throw SyntaxError("expected 'r' or 's' after '!'", position_);
      piece.conversion = peek(1);
      position_ += 2;
    }
    if (peek() == ':') {
      ++position_;
      piece.spec = pieces(true);
    }
    if (peek() != '}') throw SyntaxError("the f-string's '{' is never closed", brace);
    ++position_;
    --nesting_;
  }

  void skip_expression(std::size_t brace) {
    for (int brackets = 0;;) {
      check_open();
      if (starts_string(source_, position_)) {
        skip_inner_string(brace);
      } else if (is_one_of(peek(), "=!<>") && peek(1) == '=') {
        position_ += 2;
      } else if (brackets <= 0 && is_one_of(peek(), "}:!=")) {
        return;
      } else {
        brackets += is_one_of(peek(), "([{") - is_one_of(peek(), ")]}");
        position_ = std::max(position_ + 1, word_end(source_, position_));
      }
    }
  }

  void skip_inner_string(std::size_t brace) {
    try {
      position_ = StringReader(source_, position_, nesting_).run().end;
    } catch (const SyntaxError&) {
      // Inner strings may use the outer one's quote, but this one more likely ends the outer.
      if (at_quote()) throw SyntaxError("the f-string's '{' is never closed", brace);
      throw;
    }
  }

  std::string_view source_;
  std::size_t start_;
  std::size_t position_;
  int nesting_;
  std::string_view quote_;
  bool is_raw_ = false;
  bool has_fields_ = false;
  StringLiteral result_;
};

}  // namespace

bool starts_string(std::string_view source, std::size_t start) {
  constexpr std::string_view prefixes[] = {"", "f", "r", "u", "b", "fr", "rf", "br", "rb"};
  std::string prefix;
  for (const char c : source.substr(start, 3)) {
    if (c == '"' || c == '\'') return std::count(std::begin(prefixes), std::end(prefixes), prefix) > 0;
    prefix += to_lower(c);
  }
  return false;
}

StringLiteral read_string(std::string_view source, std::size_t start) {
  return StringReader(source, start, 0).run();
}

}  // namespace kiln::repl
