#include "generate/added_tokens.h"

#include "generate/pattern.h"
#include "generate/unicode.h"

namespace kiln::generate {

void AddedTokens::add(const std::string& content, const Entry& entry) {
  if (!content.empty()) entries_.emplace(content, entry);
}

const std::pair<const std::string, AddedTokens::Entry>* AddedTokens::longest_at(std::string_view text) const {
  const std::pair<const std::string, Entry>* longest = nullptr;
  for (std::size_t length = 1; length <= text.size(); ++length) {
    const auto entry = entries_.lower_bound(text.substr(0, length));
    if (entry == entries_.end() || !entry->first.starts_with(text.substr(0, length))) break;
    if (entry->first.size() == length) longest = &*entry;
  }
  return longest;
}

void AddedTokens::encode(std::string_view text, Tokens& tokens,
                         const std::function<void(std::string_view)>& encode_rest) const {
  static const Pattern space(R"(\s)");
  static const Pattern word(R"([\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}])");
  // Positions count characters.
  const std::vector<std::string_view> characters = characters_of(text);
  const std::int64_t count = std::ssize(characters);
  const auto is = [&](const Pattern& kind, std::int64_t at) {
    return at >= 0 && at < count && kind.is_in(characters[at]);
  };
  const auto between = [&](std::int64_t first, std::int64_t end) {
    return std::string_view(characters[first].begin(), characters[end - 1].end());
  };

  std::int64_t done = 0;
  for (std::int64_t at = 0; at < count;) {
    const auto* found = longest_at(between(at, count));
    std::int64_t first = at;
    at += found != nullptr ? std::ssize(characters_of(found->first)) : 1;
    if (found == nullptr) continue;
    const Entry& entry = found->second;
    if (entry.is_single_word && (is(word, first - 1) || is(word, at))) continue;
    while (entry.strips_left && first > done && is(space, first - 1)) --first;
    if (first > done) encode_rest(between(done, first));
    tokens.push_back(entry.id);
    done = at;
    while (entry.strips_right && is(space, done)) ++done;
  }
  if (done < count) encode_rest(between(done, count));
}

}  // namespace kiln::generate
