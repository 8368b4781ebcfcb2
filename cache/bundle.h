#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cache/key.h"

namespace kiln::cache {

/// Many items in one file, under one checksum. The fields point into bytes that someone else keeps.
struct Bundle {
  struct Item {
    Key key;
    std::string_view bytes;
  };

  /// Who wrote it, and what from. Every version of the format begins with these two.
  std::string_view release;
  std::string_view manifest;
  /// Sorted by key; several may share one. Empty when the format is another version's.
  std::vector<Item> items;

  std::span<const Item> find(Key key) const;

  /// The same items, in any order, give the same bytes.
  std::string encode() const;
  /// Throws `std::runtime_error`, saying what is wrong with the bytes.
  static Bundle decode(std::string_view bytes);
  /// Whether the bytes begin as a bundle does.
  static bool looks_like_one(std::string_view bytes);
};

}  // namespace kiln::cache
