#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::cache {

/// An XXH3-128 hash: the name of some bytes, or their checksum.
struct Key {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  friend bool operator==(const Key&, const Key&) = default;
};

Key hash(std::string_view bytes);

/// 32 lower-case hexadecimal digits.
std::string to_string(Key key);
std::optional<Key> parse_key(std::string_view digits);

}  // namespace kiln::cache
