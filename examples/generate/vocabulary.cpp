#include "generate/vocabulary.h"

#include <functional>
#include <limits>
#include <numeric>
#include <queue>
#include <utility>

#include "generate/json_file.h"
#include "generate/unicode.h"

namespace kiln::generate {
namespace {

constexpr Token no_token = -1;

std::int64_t pair_key(Token left, Token right) { return left << 32 | right; }

/// A merge is written "a b", or ["a", "b"].
std::pair<std::string, std::string> halves_of(const Json& merge) {
  if (merge.is_array() && merge.size() == 2) return {merge[0], merge[1]};
  const std::size_t space =
      merge.is_string() ? merge.get_ref<const std::string&>().find(' ') : std::string::npos;
  if (space == std::string::npos) refuse("merge", merge);
  const auto& text = merge.get_ref<const std::string&>();
  return {text.substr(0, space), text.substr(space + 1)};
}

}  // namespace

Token token_of(const Json& id) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() > std::numeric_limits<std::int32_t>::max())
    refuse("token id", id);
  return id.get<Token>();
}

Vocabulary::Vocabulary(const Json& description)
    : fuses_unknown_(description.value("fuse_unk", false)),
      ignores_merges_(description.value("ignore_merges", false)) {
  if (description.value("type", "BPE") != "BPE") refuse("model", description["type"]);
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback"}) {
    const Json& value = member(description, option);
    const bool is_off = value.is_null() || value == false || value == 0 || value == std::string();
    if (!is_off) refuse(option, value);
  }
  if (!description.at("vocab").is_object() || !description.at("merges").is_array())
    throw std::runtime_error("the model's vocab must be an object, and its merges a list");
  for (const auto& item : description["vocab"].items()) ids_[item.key()] = token_of(item.value());
  if (const Json& unknown = member(description, "unk_token"); !unknown.is_null()) unknown_ = find(unknown);
  std::size_t rank = 0;
  for (const Json& merge : description["merges"]) {
    const auto [left, right] = halves_of(merge);
    if (merge.is_string() && left.starts_with("#version")) continue;
    merges_[pair_key(required(left), required(right))] = {rank++, required(left + right)};
  }
}

std::optional<Token> Vocabulary::find(const std::string& spelling) const {
  const auto found = ids_.find(spelling);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

Token Vocabulary::required(const std::string& spelling) const {
  if (const std::optional<Token> token = find(spelling)) return *token;
  throw std::runtime_error(fmt::format("a merge needs {}, which is not in the vocab", Json(spelling).dump()));
}

/// A vocabulary may lack some bytes. With no token for the unknown they are dropped, as in training.
Tokens Vocabulary::letters_of(const std::string& word) const {
  Tokens letters;
  bool follows_unknown = false;
  for (const std::string_view character : characters_of(word)) {
    const std::optional<Token> token = find(std::string(character));
    if (token) {
      letters.push_back(*token);
    } else if (unknown_ && !(fuses_unknown_ && follows_unknown)) {
      letters.push_back(*unknown_);
    }
    follows_unknown = !token;
  }
  return letters;
}

void Vocabulary::encode_word(const std::string& word, Tokens& tokens) const {
  if (const std::optional<Token> whole = ignores_merges_ ? find(word) : std::nullopt)
    return tokens.push_back(*whole);
  // A linked list and a heap, since one word can be a page of text in a script without spaces.
  Tokens parts = letters_of(word);
  const std::int64_t count = std::ssize(parts);
  std::vector<std::int64_t> previous(count);
  std::vector<std::int64_t> next(count);
  std::iota(previous.begin(), previous.end(), -1);
  std::iota(next.begin(), next.end(), 1);
  const auto merge_at = [&](std::int64_t left) -> const Merge* {
    if (left < 0 || parts[left] == no_token || next[left] == count) return nullptr;
    const auto found = merges_.find(pair_key(parts[left], parts[next[left]]));
    return found != merges_.end() ? &found->second : nullptr;
  };
  using Offer = std::pair<std::size_t, std::int64_t>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](std::int64_t left) {
    if (const Merge* merge = merge_at(left)) offers.emplace(merge->rank, left);
  };

  for (std::int64_t i = 0; i < count; ++i) offer(i);
  while (!offers.empty()) {
    const auto [rank, left] = offers.top();
    offers.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;
    parts[left] = merge->result;
    parts[next[left]] = no_token;
    next[left] = next[next[left]];
    if (next[left] != count) previous[next[left]] = left;
    offer(previous[left]);
    offer(left);
  }
  for (std::int64_t i = 0; i < count; i = next[i]) tokens.push_back(parts[i]);
}

}  // namespace kiln::generate
