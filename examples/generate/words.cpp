#include "generate/words.h"

#include <utility>

#include "generate/json_file.h"
#include "generate/pattern.h"
#include "generate/unicode.h"

namespace kiln::generate {
namespace {

using Words = PreTokenizer::Words;
using Splitter = std::function<Words(const std::string&)>;

/// The expression that ByteLevel has built in.
constexpr std::string_view gpt2_words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

Pattern pattern_of(const Json& step) {
  const Json& pattern = step.at("pattern");
  return Pattern(pattern.contains("String") ? Pattern::quoted(pattern["String"].get<std::string>())
                                            : pattern.at("Regex").get<std::string>());
}

/// `behavior` says what becomes of the matches, or of the gaps if `inverts`.
Splitter splitter(const Pattern& pattern, const std::string& behavior, bool inverts = false) {
  const bool removes = behavior == "Removed";
  const bool joins_back = behavior == "MergedWithPrevious";
  const bool joins_on = behavior == "MergedWithNext";
  const bool joins_alike = behavior == "Contiguous";
  if (!removes && !joins_back && !joins_on && !joins_alike && behavior != "Isolated")
    refuse("behavior", behavior);
  return [=](const std::string& text) {
    Words words;
    bool follows_match = false;
    for (const Pattern::Piece& piece : pattern.cut(text)) {
      const bool is_match = piece.is_match != inverts;
      if (removes && is_match) continue;
      const bool joins = is_match == follows_match ? joins_alike : (is_match ? joins_back : joins_on);
      if (!joins || words.empty()) words.emplace_back();
      words.back() += piece.text;
      follows_match = is_match;
    }
    return words;
  };
}

}  // namespace

Normalizer::Normalizer(const Json& description) {
  const auto replace = [&](const Pattern& pattern, const std::string& content) {
    steps_.emplace_back([=](const std::string& text) { return pattern.replace(text, content); });
  };
  for_each_step(description, "normalizers", [&](const std::string& type, const Json& step) {
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      steps_.emplace_back([type](const std::string& text) { return in_normal_form(text, type); });
    } else if (type == "Lowercase") {
      steps_.emplace_back(in_lower_case);
    } else if (type == "Replace") {
      replace(pattern_of(step), step.at("content"));
    } else if (type == "Prepend") {
      replace(Pattern(R"(\A)"), step.at("prepend"));
    } else if (type == "StripAccents") {
      replace(Pattern(R"(\p{M})"), "");
    } else if (type == "Strip") {
      if (step.at("strip_left").get<bool>()) replace(Pattern(R"(\A\s+)"), "");
      if (step.at("strip_right").get<bool>()) replace(Pattern(R"((?<!\s)\s++\z)"), "");
    } else {
      refuse("normalizer", type);
    }
  });
}

std::string Normalizer::operator()(std::string text) const {
  for (const auto& step : steps_) text = step(text);
  return text;
}

PreTokenizer::PreTokenizer(const Json& description) {
  bool has_bytes = false;
  for_each_step(description, "pretokenizers", [&](const std::string& type, const Json& step) {
    if (type == "ByteLevel") {
      has_bytes = true;
      if (step.at("add_prefix_space").get<bool>())
        steps_.emplace_back(
            [](const std::string& text) { return Words{text[0] == ' ' ? text : ' ' + text}; });
      if (step.value("use_regex", true)) steps_.push_back(splitter(Pattern(gpt2_words), "Isolated"));
      steps_.emplace_back([](const std::string& text) { return Words{spell_bytes(text)}; });
    } else if (type == "Split") {
      steps_.push_back(splitter(pattern_of(step), step.at("behavior"), step.at("invert").get<bool>()));
    } else if (type == "Digits") {
      const bool isolates = step.at("individual_digits").get<bool>();
      steps_.push_back(splitter(Pattern(R"(\p{N})"), isolates ? "Isolated" : "Contiguous"));
    } else if (type == "Punctuation") {
      steps_.push_back(splitter(Pattern(R"([\p{P}$+<=>^`|~])"), step.value("behavior", "Isolated")));
    } else if (type == "WhitespaceSplit") {
      steps_.push_back(splitter(Pattern(R"(\s)"), "Removed"));
    } else {
      refuse("pre-tokenizer", type);
    }
  });
  if (!has_bytes)
    throw std::runtime_error("only byte-level BPE is supported, and no pre-tokenizer is ByteLevel");
}

Words PreTokenizer::operator()(std::string_view text) const {
  Words words{std::string(text)};
  for (const Splitter& step : steps_) {
    for (const std::string& word : std::exchange(words, {})) {
      if (word.empty()) continue;
      for (std::string& part : step(word)) words.push_back(std::move(part));
    }
  }
  return words;
}

}  // namespace kiln::generate
