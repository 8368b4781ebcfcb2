#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace kiln::generate {

/// A regular expression over UTF-8 text. Threads may share one.
class Pattern {
 public:
  struct Piece {
    std::string_view text;
    bool is_match;
  };

  explicit Pattern(std::string_view expression);
  /// An expression that matches just this text.
  static std::string quoted(std::string_view text);

  /// The whole text, as its matches and the gaps between them.
  std::vector<Piece> cut(std::string_view text) const;
  std::string replace(std::string_view text, std::string_view replacement) const;
  bool is_in(std::string_view text) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace kiln::generate
