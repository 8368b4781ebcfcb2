#include "backends/memory/allocator.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "jit/settings.h"
#include "kiln/error.h"

namespace kiln::backend {
namespace {

constexpr std::size_t smallest_large = std::size_t{1} << 20;
/// More than any address space in use; it keeps the arithmetic below from overflowing.
constexpr std::size_t absurd = std::size_t{1} << 47;
/// Taking lent blocks back means waiting for the whole GPU, so up to this many bytes of them are gathered
/// first.
constexpr std::size_t most_lent_bytes = std::size_t{64} << 20;

}  // namespace

Allocation Allocator::allocate(std::size_t bytes, const Stream* stream, std::uint64_t pool,
                               std::int64_t elsewhere) {
  const std::lock_guard lock(mutex_);
  if (bytes >= absurd) refuse(bytes, elsewhere, false);
  const std::size_t size = padded(bytes);
  if (stats_.allocated_bytes + elsewhere + static_cast<std::int64_t>(size) > limit()) {
    refuse(bytes, elsewhere, true);
  }
  if (!pending_.empty()) reclaim_finished(false);

  Arena& arena = arena_for({stream, pool, size >= smallest_large});
  Block* block = arena.take(size);
  if (block == nullptr) block = take_after_miss(arena, size);
  if (block == nullptr) refuse(bytes, elsewhere, false);

  ++stats_.allocations;
  stats_.allocated_bytes += static_cast<std::int64_t>(size);
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  return {block->data, block};
}

void Allocator::mark_use(Block* block, Stream& stream) {
  if (!traits_.tracks_streams || stream.device().is_cpu()) return;
  const std::lock_guard lock(mutex_);
  std::vector<Stream*>& users = block->users;
  if (std::find(users.begin(), users.end(), &stream) == users.end()) users.push_back(&stream);
}

void Allocator::mark_lent(Block* block) {
  const std::lock_guard lock(mutex_);
  block->is_lent = true;
}

void Allocator::release(Block* block) noexcept {
  const std::lock_guard lock(mutex_);
  stats_.allocated_bytes -= static_cast<std::int64_t>(block->size);
  hand_back(block);
}

void Allocator::hand_back(Block* block) noexcept {
  if (block->users.empty() && !block->is_lent) return block->arena->put(block);
  try {
    if (block->is_lent) {
      lent_.push_back(block);
      lent_bytes_ += block->size;
      return;
    }
    Pending pending{block, {}};
    for (Stream* user : block->users) pending.events.push_back(user->mark(false));
    block->users.clear();
    pending_.push_back(std::move(pending));
    pending_bytes_ += block->size;
  } catch (const std::exception&) {
    // The driver is shutting down or has failed, or the block is in a graph that the host is capturing.
    // Nothing can tell when it is safe, so it stays taken.
    return;
  }
}

std::uint64_t Allocator::open_pool() {
  const std::lock_guard lock(mutex_);
  return open_pools_.emplace_back(++pools_made_);
}

void Allocator::close_pool(std::uint64_t pool) {
  const std::lock_guard lock(mutex_);
  std::erase(open_pools_, pool);
  std::erase_if(arenas_, [&](const std::unique_ptr<Arena>& arena) {
    if (arena->key.pool != pool) return false;
    stats_.reserved_bytes -= static_cast<std::int64_t>(arena->trim(*source_));
    return arena->is_empty();
  });
}

void Allocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  reclaim_lent();
  while (!pending_.empty()) reclaim_oldest();
  trim();
}

MemoryStats Allocator::stats() {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Allocator::reset_peaks() {
  const std::lock_guard lock(mutex_);
  most_allocated_ = std::max(most_allocated_, stats_.peak_allocated_bytes);
  stats_.peak_allocated_bytes = stats_.allocated_bytes;
  stats_.peak_reserved_bytes = stats_.reserved_bytes;
}

void Allocator::check_limit(std::size_t bytes, std::int64_t elsewhere) {
  const std::lock_guard lock(mutex_);
  if (stats_.allocated_bytes + elsewhere + static_cast<std::int64_t>(bytes) > limit()) {
    refuse(bytes, elsewhere, true);
  }
}

std::size_t Allocator::padded(std::size_t bytes) const {
  // A processor takes a load for an earlier store when their addresses agree in the low 12 bits. This length
  // puts each of several equal blocks a quarter of a page further on than the last.
  if (source_->is_elastic() && bytes >= 65536) return round_up(bytes - 1024, 4096) + 1024;
  return (bytes + traits_.alignment - 1) & ~(traits_.alignment - 1);
}

Arena& Allocator::arena_for(ArenaKey key) {
  for (const std::unique_ptr<Arena>& arena : arenas_) {
    if (arena->key == key) return *arena;
  }
  return *arenas_.emplace_back(std::make_unique<Arena>(*this, key));
}

Block* Allocator::take_after_miss(Arena& arena, std::size_t size) {
  if (lent_bytes_ >= most_lent_bytes) reclaim_lent();
  reclaim_finished(true);
  while (pending_bytes_ > traits_.most_pending_bytes) reclaim_oldest();
  if (Block* block = arena.take(size)) return block;

  // Sizes that keep growing would leave behind blocks that never fit again. A steady loop stays well below
  // this mark, so it never pays for giving back and taking again.
  const auto wanted = static_cast<std::int64_t>(size);
  most_allocated_ = std::max(most_allocated_, stats_.peak_allocated_bytes);
  const std::int64_t needed = std::max(most_allocated_, stats_.allocated_bytes + wanted);
  const bool bloated = source_->is_elastic() && stats_.reserved_bytes + wanted > 2 * needed + (64 << 20);
  if (bloated || stats_.reserved_bytes + wanted > limit()) trim();
  if (Block* block = take_after_growing(arena, size)) return block;

  reclaim_lent();
  while (!pending_.empty()) reclaim_oldest();
  if (Block* block = arena.take(size)) return block;
  trim();
  return take_after_growing(arena, size);
}

Block* Allocator::take_after_growing(Arena& arena, std::size_t size) {
  const std::size_t bytes = arena.grow(*source_, size);
  if (bytes == 0) return nullptr;
  ++stats_.system_allocations;
  stats_.reserved_bytes += static_cast<std::int64_t>(bytes);
  stats_.peak_reserved_bytes = std::max(stats_.peak_reserved_bytes, stats_.reserved_bytes);
  return arena.take(size);
}

void Allocator::reclaim_finished(bool look_past_unfinished) {
  for (auto pending = pending_.begin(); pending != pending_.end();) {
    const auto reached = [](const std::unique_ptr<Event>& event) { return event->reached(); };
    if (std::all_of(pending->events.begin(), pending->events.end(), reached)) {
      pending_bytes_ -= pending->block->size;
      pending->block->arena->put(pending->block);
      pending = pending_.erase(pending);
    } else if (look_past_unfinished) {
      ++pending;
    } else {
      return;
    }
  }
}

void Allocator::reclaim_oldest() {
  for (const std::unique_ptr<Event>& event : pending_.front().events) event->wait();
  reclaim_finished(false);
}

void Allocator::reclaim_lent() {
  if (lent_.empty()) return;
  source_->wait_for_all_work();
  lent_bytes_ = 0;
  for (Block* block : std::exchange(lent_, {})) {
    block->is_lent = false;
    // Another GPU's stream is not among those just waited for.
    hand_back(block);
  }
}

void Allocator::trim() {
  for (const std::unique_ptr<Arena>& arena : arenas_) {
    if (std::find(open_pools_.begin(), open_pools_.end(), arena->key.pool) != open_pools_.end()) continue;
    stats_.reserved_bytes -= static_cast<std::int64_t>(arena->trim(*source_));
  }
}

void Allocator::refuse(std::size_t bytes, std::int64_t elsewhere, bool by_limit) const {
  const auto size = [](auto count) { return jit::format_size(static_cast<double>(count)); };
  const std::string cure =
      by_limit
          ? fmt::format(" and a limit of {}; free tensors or raise it with set_memory_limit", size(limit()))
          : "; free tensors or use smaller ones";
  throw OutOfMemoryError(fmt::format("out of memory on {}: cannot allocate {} with {} in use{}", traits_.name,
                                     size(bytes), size(stats_.allocated_bytes + elsewhere), cure));
}

}  // namespace kiln::backend
