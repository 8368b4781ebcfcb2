#include "generate/tokenizer.h"

#include "generate/added_tokens.h"
#include "generate/json_file.h"
#include "generate/unicode.h"
#include "generate/words.h"

namespace kiln::generate {

struct Tokenizer::Parts {
  explicit Parts(const Json& file)
      : vocabulary(file.at("model")),
        normalize(member(file, "normalizer")),
        split(member(file, "pre_tokenizer")) {
    for (const auto& [spelling, id] : vocabulary.ids()) spellings[id] = spelling;
    for (const Json& token : member(file, "added_tokens")) add(token);
    for_each_step(member(file, "post_processor"), "processors",
                  [&](const std::string& type, const Json& step) { frame_with(type, step); });
    for_each_step(member(file, "decoder"), "decoders", [](const std::string& type, const Json&) {
      if (type != "ByteLevel") refuse("decoder", type);
    });
  }

  std::optional<Token> find(const std::string& spelling) const {
    const auto added = added_ids.find(spelling);
    return added != added_ids.end() ? added->second : vocabulary.find(spelling);
  }

  void add(const Json& token) {
    const std::string content = token.at("content");
    const bool is_special = token.value("special", false);
    // `tokenizers` numbers them in their order, whatever ids the file states.
    const std::optional<Token> known = find(content);
    const AddedTokens::Entry entry{known ? *known : std::ssize(vocabulary.ids()) + beyond_vocabulary++,
                                   token.value("single_word", false), token.value("lstrip", false),
                                   token.value("rstrip", false)};
    token.value("normalized", !is_special) ? normalized.add(normalize(content), entry)
                                           : raw.add(content, entry);
    added_ids[content] = entry.id;
    spellings[entry.id] = is_special ? "" : content;
  }

  void frame_with(const std::string& type, const Json& step) {
    Tokens front;
    if (type == "TemplateProcessing") {
      Tokens* side = &front;
      for (const Json& item : step.at("single")) {
        if (item.contains("Sequence")) {
          side = &after;
          continue;
        }
        const std::string name = item.at("SpecialToken").at("id");
        for (const Json& id : step.at("special_tokens").at(name).at("ids")) side->push_back(token_of(id));
      }
    } else if (type == "RobertaProcessing") {
      front.push_back(token_of(step.at("cls").at(1)));
      after.push_back(token_of(step.at("sep").at(1)));
    } else if (type != "ByteLevel") {
      refuse("post-processor", type);
    }
    before.insert(before.begin(), front.begin(), front.end());
  }

  Vocabulary vocabulary;
  Normalizer normalize;
  PreTokenizer split;
  /// Those that are looked for before the text is normalized, and after.
  AddedTokens raw;
  AddedTokens normalized;
  std::unordered_map<std::string, Token> added_ids;
  Token beyond_vocabulary = 0;
  std::unordered_map<Token, std::string> spellings;
  Tokens before;
  Tokens after;
};

Tokenizer::Tokenizer(const std::string& path) {
  read_json(path, [&](const Json& file) { parts_ = std::make_shared<const Parts>(file); });
}

Tokens Tokenizer::encode(std::string_view text) const {
  Tokens tokens;
  parts_->raw.encode(text, tokens, [&](std::string_view raw) {
    parts_->normalized.encode(parts_->normalize(std::string(raw)), tokens, [&](std::string_view plain) {
      for (const std::string& word : parts_->split(plain)) parts_->vocabulary.encode_word(word, tokens);
    });
  });
  return tokens;
}

Tokens Tokenizer::encode_framed(std::string_view text) const {
  Tokens tokens = encode(text);
  tokens.insert(tokens.begin(), parts_->before.begin(), parts_->before.end());
  tokens.insert(tokens.end(), parts_->after.begin(), parts_->after.end());
  return tokens;
}

std::string Tokenizer::bytes_of(Token token) const {
  const auto found = parts_->spellings.find(token);
  return found != parts_->spellings.end() ? bytes_spelled_by(found->second) : "";
}

std::optional<Token> Tokenizer::find(const std::string& spelling) const { return parts_->find(spelling); }

}  // namespace kiln::generate
