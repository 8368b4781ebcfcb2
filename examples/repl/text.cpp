#include "text.h"

#include <algorithm>

namespace kiln::repl {

char take_one_of(std::string_view& text, std::string_view set) {
  if (text.empty() || !is_one_of(text[0], set)) return 0;
  const char taken = text[0];
  text.remove_prefix(1);
  return taken;
}

std::size_t character_count(std::string_view text) {
  return std::count_if(text.begin(), text.end(), starts_character);
}

std::vector<std::string_view> characters(std::string_view text) {
  std::vector<std::string_view> result;
  for (std::size_t start = 0, end = 1; start < text.size(); start = end++) {
    while (end < text.size() && !starts_character(text[end])) ++end;
    if (starts_character(text[start])) result.push_back(text.substr(start, end - start));
  }
  return result;
}

char32_t code_point(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character[0]);
  const std::size_t trailing = (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
  char32_t code = trailing == 0 ? lead : lead & (0x3f >> trailing);
  for (const char byte : character.substr(1, trailing)) code = code << 6 | (byte & 0x3f);
  return code;
}

std::string to_utf8(char32_t code) {
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr unsigned lead[] = {0x00, 0xc0, 0xe0, 0xf0};
  std::string text(1, static_cast<char>(lead[trailing] | code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
  return text;
}

bool is_space(std::string_view character) {
  constexpr std::u32string_view others = U"\x85\xa0\x1680\x2028\x2029\x202f\x205f\x3000";
  const char32_t code = code_point(character);
  return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ') ||
         (code >= 0x2000 && code <= 0x200a) || others.find(code) != std::u32string_view::npos;
}

}  // namespace kiln::repl
