#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "generate/vocabulary.h"

namespace kiln::generate {

/// Tokens such as <|endoftext|>, which are cut out of the text before it is split into words.
class AddedTokens {
 public:
  struct Entry {
    Token id;
    /// It counts only where no letter or digit touches it.
    bool is_single_word;
    /// It swallows the white space on that side.
    bool strips_left;
    bool strips_right;
  };

  void add(const std::string& content, const Entry& entry);

  /// Appends the tokens that the text has, and calls `encode_rest` in its turn on what lies between them.
  void encode(std::string_view text, Tokens& tokens,
              const std::function<void(std::string_view)>& encode_rest) const;

 private:
  /// Of those that the text starts with.
  const std::pair<const std::string, Entry>* longest_at(std::string_view text) const;

  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace kiln::generate
