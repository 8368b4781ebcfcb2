#include "cache/key.h"

#include <fmt/core.h>

#include <charconv>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kiln::cache {

Key hash(std::string_view bytes) {
  const XXH128_hash_t value = XXH3_128bits(bytes.data(), bytes.size());
  return {value.high64, value.low64};
}

std::string to_string(Key key) { return fmt::format("{:016x}{:016x}", key.high, key.low); }

std::optional<Key> parse_key(std::string_view digits) {
  if (digits.size() != 32 || digits.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  Key key;
  std::from_chars(digits.data(), digits.data() + 16, key.high, 16);
  std::from_chars(digits.data() + 16, digits.data() + 32, key.low, 16);
  return key;
}

}  // namespace kiln::cache
