#pragma once

// UTF-8 text, and the alphabet in which byte-level tokenizers spell bytes.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::generate {

/// Throws if the text is not UTF-8.
std::vector<std::string_view> characters_of(std::string_view text);

/// `form` is NFC, NFD, NFKC or NFKD.
std::string in_normal_form(std::string_view text, std::string_view form);
std::string in_lower_case(std::string_view text);

/// Spells each byte as one printable character.
std::string spell_bytes(std::string_view bytes);
/// The reverse. A token with a character outside that alphabet stands for itself.
std::string bytes_spelled_by(std::string_view token);

/// Holds back the start of a character until its last byte comes, since a token may end inside one.
class WholeCharacters {
 public:
  /// What can be shown so far. Bytes that belong to no character become U+FFFD.
  std::string add(std::string_view bytes);
  std::string finish();

 private:
  std::string held_;
};

}  // namespace kiln::generate
