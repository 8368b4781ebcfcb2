#include "generate/chat_form.h"

#include <filesystem>

#include "generate/json_file.h"
#include "generate/unicode.h"

namespace kiln::generate {

ChatForm::ChatForm(const std::string& path, const Tokenizer& tokenizer) {
  if (!std::filesystem::exists(path)) {
    for (const char* name : {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "</s>"}) {
      if (const std::optional<Token> token = tokenizer.find(name)) stops.push_back(*token);
    }
    return;
  }
  read_json(path, [&](const Json& file) {
    before = file.value("before", "");
    after = file.value("after", "");
    for (const Json& name : file.at("stop")) {
      const std::optional<Token> token = tokenizer.find(name);
      if (!token) throw std::runtime_error(fmt::format("the tokenizer has no token {}", name.dump()));
      stops.push_back(*token);
    }
  });
}

Tokens ChatForm::encode(std::string_view prompt, const Tokenizer& tokenizer) const {
  // A chat template spells out the token for the beginning itself.
  if (before.empty() && after.empty()) return tokenizer.encode_framed(prompt);
  // So that an error counts the prompt's own bytes.
  characters_of(prompt);
  return tokenizer.encode(before + std::string(prompt) + after);
}

}  // namespace kiln::generate
