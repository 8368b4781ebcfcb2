#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/key.h"

namespace kiln::cache {

/// Bytes by key in a private directory. Any number of processes and threads may use one at once, and it may
/// be damaged or deleted at any time: every call opens and checks it anew, and none throws for its state.
class DiskCache {
 public:
  DiskCache(std::string directory, std::int64_t bound) : directory_(std::move(directory)), bound_(bound) {}

  /// Any failure is a miss. A hit makes the entry the most recently used.
  std::optional<std::string> get(Key key) const;
  /// The same without that effect.
  std::optional<std::string> peek(Key key) const;
  /// Stores or replaces, within the bound. Returns why it could not; empty otherwise.
  std::string put(Key key, std::string_view payload) const;

  /// Why nothing may be read from the directory, with the cure. Empty if it is sound or does not exist yet.
  std::string distrust() const;

  struct Entry {
    Key key;
    /// On disk, in whole blocks.
    std::int64_t bytes = 0;
    /// Nanoseconds since 1970.
    std::int64_t last_used = 0;
  };

  /// Least recently used first.
  std::vector<Entry> entries() const;
  bool remove(Key key) const;
  /// Removes entries, least recently used first, until at most `bytes` are left, and what killed writers
  /// left behind. It touches no file that the cache did not name. Returns the entries removed.
  std::vector<Entry> prune(std::int64_t bytes) const;

 private:
  std::string directory_;
  std::int64_t bound_;
};

std::int64_t total_bytes(const std::vector<DiskCache::Entry>& entries);

}  // namespace kiln::cache
