#pragma once

#include <atomic>
#include <deque>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backends/memory/arena.h"
#include "kiln/memory.h"

namespace kiln::backend {

/// The caching allocator of the CPU, of a GPU, or of pinned memory. It is never destroyed, since a tensor may
/// outlive `main`.
class Allocator {
 public:
  struct Traits {
    /// For messages: "cpu", "cuda:0".
    std::string name;
    std::size_t alignment = 64;
    /// Whether GPU streams work on its blocks.
    bool tracks_streams = false;
    /// Past this many bytes of blocks that were released but are still in use, it waits instead of growing.
    std::size_t most_pending_bytes = std::numeric_limits<std::size_t>::max();
  };

  static constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

  Allocator(Traits traits, std::unique_ptr<MemorySource> source)
      : traits_(std::move(traits)), source_(std::move(source)) {}

  /// `stream` is null for host memory. `elsewhere` is what counts toward the limit besides its own blocks.
  Allocation allocate(std::size_t bytes, const Stream* stream, std::uint64_t pool,
                      std::int64_t elsewhere = 0);
  void mark_use(Block* block, Stream& stream);
  void mark_lent(Block* block);
  void release(Block* block) noexcept;

  std::uint64_t open_pool();
  void close_pool(std::uint64_t pool);

  void empty_cache();
  MemoryStats stats();
  void reset_peaks();

  std::int64_t limit() const { return limit_.load(std::memory_order_relaxed); }
  void set_limit(std::int64_t bytes) { limit_ = bytes; }
  /// Throws if `bytes` more would pass the limit.
  void check_limit(std::size_t bytes, std::int64_t elsewhere);

  /// Held across `fork`.
  std::mutex& mutex() { return mutex_; }

 private:
  /// A released block that other streams may still touch.
  struct Pending {
    Block* block;
    std::vector<std::unique_ptr<Event>> events;
  };

  std::size_t padded(std::size_t bytes) const;
  /// Puts a released block where it waits until it is safe to reuse.
  void hand_back(Block* block) noexcept;
  Arena& arena_for(ArenaKey key);
  Block* take_after_miss(Arena& arena, std::size_t size);
  Block* take_after_growing(Arena& arena, std::size_t size);
  void reclaim_finished(bool look_past_unfinished);
  void reclaim_oldest();
  void reclaim_lent();
  void trim();
  [[noreturn]] void refuse(std::size_t bytes, std::int64_t elsewhere, bool by_limit) const;

  const Traits traits_;
  const std::unique_ptr<MemorySource> source_;
  std::atomic<std::int64_t> limit_{no_limit};

  std::mutex mutex_;
  std::vector<std::unique_ptr<Arena>> arenas_;
  std::deque<Pending> pending_;
  std::size_t pending_bytes_ = 0;
  /// Released blocks that were lent.
  std::vector<Block*> lent_;
  std::size_t lent_bytes_ = 0;
  std::vector<std::uint64_t> open_pools_;
  std::uint64_t pools_made_ = 0;
  MemoryStats stats_;
  /// The most ever allocated; unlike the peak in the statistics, never reset.
  std::int64_t most_allocated_ = 0;
};

}  // namespace kiln::backend
