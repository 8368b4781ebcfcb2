#pragma once

#include <cstddef>

namespace kiln::backend {

/// Memory is taken from a source, and given back, in multiples of this: a huge page on either device.
inline constexpr std::size_t granule = std::size_t{2} << 20;

constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// Where a caching allocator gets its memory.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  /// Null when there is no room.
  virtual char* acquire(std::size_t bytes) = 0;
  virtual void give_back(char* start, std::size_t bytes) noexcept = 0;

  /// Returns once no queued work, whoever's it is, can touch this source's memory.
  virtual void wait_for_all_work() {}

  /// Whether a range is only pages, so that it may be extended and any granules of it given back.
  virtual bool is_elastic() const { return false; }
  /// Adds `bytes` to the range that ends at `end`, if that is possible.
  virtual bool extend(char* /*end*/, std::size_t /*bytes*/) { return false; }
};

}  // namespace kiln::backend
