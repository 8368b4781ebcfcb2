#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "generate/vocabulary.h"

namespace kiln::generate {

/// Byte-level BPE, from the tokenizer.json of Hugging Face's `tokenizers`. Threads may share one.
class Tokenizer {
 public:
  /// Throws, naming it, if the file has a part that is not supported.
  explicit Tokenizer(const std::string& path);

  Tokens encode(std::string_view text) const;
  /// With the tokens that the file puts around every text, such as one for its beginning.
  Tokens encode_framed(std::string_view text) const;

  /// They may start or end inside a character. A special token has none, nor has an id that is not in use.
  std::string bytes_of(Token token) const;
  std::optional<Token> find(const std::string& spelling) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace kiln::generate
