#include "generate/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/core.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>
#include <stdexcept>

namespace kiln::generate {
namespace {

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

/// Tokenizers are written for Oniguruma, whose `\s` is Unicode's white space. PCRE2's has U+180E too.
std::string with_unicode_spaces(std::string_view expression) {
  constexpr bool knows_the_property = PCRE2_MAJOR > 10 || PCRE2_MINOR >= 40;
  std::string result;
  for (std::size_t i = 0; i < expression.size(); ++i) {
    const std::string_view item = expression.substr(i, expression[i] == '\\' ? 2 : 1);
    i += item.size() - 1;
    if (knows_the_property && (item == "\\s" || item == "\\S")) {
      result += item == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else {
      result += item;
    }
  }
  return result;
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  const std::string source = with_unicode_spaces(expression);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                            PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error,
                            &offset, nullptr),
              pcre2_code_free);
  if (!code_) throw std::runtime_error(fmt::format("in the pattern {}: {}", expression, error_text(error)));
}

std::string Pattern::quoted(std::string_view text) {
  std::string expression;
  for (const char byte : text) {
    if (std::string_view("\\^$.|?*+()[]{}").find(byte) != std::string_view::npos) expression += '\\';
    expression += byte;
  }
  return expression;
}

std::vector<Pattern::Piece> Pattern::cut(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  std::vector<Piece> pieces;
  std::size_t done = 0;
  // The first search checks the whole text's encoding. No later one may stay where the last one ended.
  for (std::uint32_t options = 0; done < text.size(); options = PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART) {
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), done,
                                   options, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) throw std::runtime_error("cannot split the text: " + error_text(status));
    const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
    if (span[0] > done) pieces.push_back({text.substr(done, span[0] - done), false});
    pieces.push_back({text.substr(span[0], span[1] - span[0]), true});
    done = span[1];
  }
  if (done < text.size()) pieces.push_back({text.substr(done), false});
  return pieces;
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  for (const Piece& piece : cut(text)) result += piece.is_match ? replacement : piece.text;
  return result;
}

bool Pattern::is_in(std::string_view text) const {
  const std::vector<Piece> pieces = cut(text);
  return std::any_of(pieces.begin(), pieces.end(), [](const Piece& piece) { return piece.is_match; });
}

}  // namespace kiln::generate
