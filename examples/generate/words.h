#pragma once

// What a tokenizer does before it merges: it normalizes the text, and splits it into words.

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::generate {

class Normalizer {
 public:
  explicit Normalizer(const nlohmann::json& description);
  std::string operator()(std::string text) const;

 private:
  std::vector<std::function<std::string(const std::string&)>> steps_;
};

class PreTokenizer {
 public:
  using Words = std::vector<std::string>;

  explicit PreTokenizer(const nlohmann::json& description);
  /// The words come with their bytes spelled as the vocabulary spells them.
  Words operator()(std::string_view text) const;

 private:
  std::vector<std::function<Words(const std::string&)>> steps_;
};

}  // namespace kiln::generate
