#include "generate/unicode.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <utility>

namespace kiln::generate {
namespace {

constexpr std::string_view replacement = "\uFFFD";

const utf8proc_uint8_t* unsigned_data(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// The code point that the text starts with and its length, which is not positive if there is none.
std::pair<utf8proc_int32_t, utf8proc_ssize_t> first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(unsigned_data(text), std::ssize(text), &code);
  return {code, length};
}

std::string encoded(utf8proc_int32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

/// Latin-1's visible characters stand for themselves, and the other bytes take the code points after them.
const std::array<std::string, 256>& byte_alphabet() {
  static const auto alphabet = [] {
    std::array<std::string, 256> letters;
    int spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letters[byte] = encoded(is_visible ? byte : spare++);
    }
    return letters;
  }();
  return alphabet;
}

/// Whether more bytes can make a character of these. Some characters' second bytes have a narrower range.
bool can_be_completed(std::string_view start) {
  const auto is_longer_with = [&](const char* rest) {
    return first_character(std::string(start) + rest).second > std::ssize(start);
  };
  return is_longer_with("\x80\x80\x80") || is_longer_with("\xBF\xBF\xBF");
}

}  // namespace

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for (std::size_t at = 0; at < text.size(); at += characters.back().size()) {
    const auto length = first_character(text.substr(at)).second;
    if (length <= 0) throw std::runtime_error(fmt::format("the text is not UTF-8 at byte {}", at));
    characters.push_back(text.substr(at, length));
  }
  return characters;
}

std::string in_normal_form(std::string_view text, std::string_view form) {
  const int options = UTF8PROC_STABLE | (form.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                      (form.starts_with("NFK") ? UTF8PROC_COMPAT : 0);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t length =
      utf8proc_map(unsigned_data(text), std::ssize(text), &result, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (length < 0) throw std::runtime_error(fmt::format("{}: {}", form, utf8proc_errmsg(length)));
  return {result, result + length};
}

std::string in_lower_case(std::string_view text) {
  std::string lower;
  for (const std::string_view character : characters_of(text)) {
    // The one letter whose lower case is two characters.
    lower += character == "\u0130" ? "i\u0307" : encoded(utf8proc_tolower(first_character(character).first));
  }
  return lower;
}

std::string spell_bytes(std::string_view bytes) {
  std::string spelled;
  for (const char byte : bytes) spelled += byte_alphabet()[static_cast<unsigned char>(byte)];
  return spelled;
}

std::string bytes_spelled_by(std::string_view token) {
  const auto& alphabet = byte_alphabet();
  std::string bytes;
  for (const std::string_view character : characters_of(token)) {
    const auto* letter = std::find(alphabet.begin(), alphabet.end(), character);
    if (letter == alphabet.end()) return std::string(token);
    bytes += static_cast<char>(letter - alphabet.begin());
  }
  return bytes;
}

std::string WholeCharacters::add(std::string_view bytes) {
  std::string whole;
  for (const char byte : bytes) {
    const std::string longer = held_ + byte;
    if (first_character(longer).second <= 0 && !can_be_completed(longer)) whole += finish();
    held_ += byte;
    if (first_character(held_).second > 0) {
      whole += std::exchange(held_, {});
    } else if (!can_be_completed(held_)) {
      whole += finish();
    }
  }
  return whole;
}

std::string WholeCharacters::finish() {
  return std::string(std::exchange(held_, {}).empty() ? "" : replacement);
}

}  // namespace kiln::generate
