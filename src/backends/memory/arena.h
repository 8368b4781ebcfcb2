#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/backend.h"
#include "backends/memory/source.h"

namespace kiln::backend {

class Allocator;
class Arena;

struct Block {
  char* data = nullptr;
  std::size_t size = 0;
  Arena* arena = nullptr;
  bool is_free = false;
  /// Whether streams that kiln does not know may have work on it.
  bool is_lent = false;
  /// Its neighbours in memory, within one range of the source.
  Block* before = nullptr;
  Block* after = nullptr;
  /// Its neighbours in a bin, while it is free.
  Block* previous_free = nullptr;
  Block* next_free = nullptr;
  /// The streams, other than its own, that have work on it.
  std::vector<Stream*> users{};
};

/// Whose blocks an arena holds. Work on one stream is ordered, so that stream may reuse a block at once.
/// Small blocks are kept apart because one that lives long would stop two large ones from merging.
struct ArenaKey {
  const Stream* stream = nullptr;
  std::uint64_t pool = 0;
  bool large = false;

  friend bool operator==(const ArenaKey&, const ArenaKey&) = default;
};

/// Ranges of memory cut into blocks, which are split to fit and merged when freed. Free blocks lie in bins by
/// size, so that taking and returning one costs the same however many there are. Not thread-safe.
class Arena {
 public:
  Arena(Allocator& owner, ArenaKey key) : owner(owner), key(key) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// A block of exactly `size` bytes, cut from the free one that fits best; null if none does.
  Block* take(std::size_t size);
  void put(Block* block) noexcept;

  /// Makes room for a block of `size` bytes. Returns the bytes acquired, or 0 if the source has none.
  std::size_t grow(MemorySource& source, std::size_t size);
  /// Gives back what the source can take of the free blocks. Returns the bytes.
  std::size_t trim(MemorySource& source);

  bool is_empty() const { return held_bytes_ == 0; }

  Allocator& owner;
  const ArenaKey key;

 private:
  static constexpr int bin_count = 512;

  Block* best_fit(std::size_t size) const;
  void link(Block* block) noexcept;
  void unlink(Block* block) noexcept;
  Block* make_block(char* data, std::size_t size);
  void retire(Block* block) noexcept;
  /// Returns the second part.
  Block* split(Block* block, std::size_t size);
  void absorb_next(Block* block) noexcept;
  void add_range(char* data, std::size_t size, Block* before);
  std::size_t trim_block(MemorySource& source, Block* block);

  std::array<Block*, bin_count> bins_{};
  std::array<std::uint64_t, bin_count / 64> occupied_{};
  /// The end of the newest range, where an elastic source can add more.
  Block* last_ = nullptr;
  /// Records that are not in use, chained by `next_free`.
  Block* spare_ = nullptr;
  std::size_t held_bytes_ = 0;
};

}  // namespace kiln::backend
