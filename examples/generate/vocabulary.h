#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace kiln::generate {

using Token = std::int64_t;
using Tokens = std::vector<Token>;

/// Refuses what is not a whole number from 0 to 2^31 - 1.
Token token_of(const nlohmann::json& id);

/// Byte-pair encoding: the `model` of a tokenizer.json.
class Vocabulary {
 public:
  explicit Vocabulary(const nlohmann::json& description);

  const std::unordered_map<std::string, Token>& ids() const { return ids_; }
  std::optional<Token> find(const std::string& spelling) const;
  void encode_word(const std::string& word, Tokens& tokens) const;

 private:
  struct Merge {
    std::size_t rank;
    Token result;
  };

  Token required(const std::string& spelling) const;
  Tokens letters_of(const std::string& word) const;

  std::unordered_map<std::string, Token> ids_;
  /// By both tokens, the left one in the upper half.
  std::unordered_map<std::int64_t, Merge> merges_;
  std::optional<Token> unknown_;
  bool fuses_unknown_;
  /// Whether a word that is a token is taken whole, even if no merges lead to it.
  bool ignores_merges_;
};

}  // namespace kiln::generate
