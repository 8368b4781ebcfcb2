#pragma once

#include <string>
#include <string_view>

#include "generate/tokenizer.h"

namespace kiln::generate {

/// How a model wants to be asked, and how it ends an answer.
struct ChatForm {
  /// Reads the file that export.py writes. Without one there is no text around a prompt, and the customary
  /// tokens for an end are the stops.
  ChatForm(const std::string& path, const Tokenizer& tokenizer);

  Tokens encode(std::string_view prompt, const Tokenizer& tokenizer) const;

  std::string before;
  std::string after;
  Tokens stops;
};

}  // namespace kiln::generate
