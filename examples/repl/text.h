#pragma once

// Strings are UTF-8, and Python counts them in characters.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::repl {

/// Code copied from a web page often has these for spaces.
inline constexpr std::string_view no_break_space = "\xc2\xa0";
inline constexpr char32_t last_code_point = 0x10ffff;

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
inline char to_upper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c; }
inline bool is_letter(char c) { return to_lower(c) != to_upper(c); }
inline bool is_name_character(char c) { return is_digit(c) || is_letter(c) || c == '_'; }
inline bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
inline bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

/// Removes and returns the first character if it is one of these; 0 if it is not.
char take_one_of(std::string_view& text, std::string_view set);
std::size_t character_count(std::string_view text);
std::vector<std::string_view> characters(std::string_view text);
/// Of the first character.
char32_t code_point(std::string_view character);
std::string to_utf8(char32_t code);
/// As Python's `str.isspace`.
bool is_space(std::string_view character);

}  // namespace kiln::repl
