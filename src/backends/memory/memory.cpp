// Which allocator serves a request, and the public calls about memory.

#include "kiln/memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/capture_stream.h"
#include "backends/cpu/interface.h"
#include "backends/cuda/interface.h"
#include "backends/memory/allocator.h"
#include "backends/memory/deferred.h"
#include "backends/memory/lending.h"
#include "kiln/error.h"

namespace kiln::backend {
namespace {

/// Threads count their inline tensors on separate cache lines. A line's bytes may be negative, since a tensor
/// can be freed by another thread.
struct alignas(64) InlineCounts {
  std::atomic<std::int64_t> bytes{0};
  std::atomic<std::int64_t> allocations{0};
};

std::array<InlineCounts, 32> inline_counts;
std::atomic<bool> cpu_is_limited{false};

InlineCounts& own_counts() {
  static std::atomic<unsigned> threads_seen{0};
  thread_local InlineCounts* counts = nullptr;
  if (counts == nullptr) counts = &inline_counts[threads_seen++ % inline_counts.size()];
  return *counts;
}

std::int64_t inline_total(std::atomic<std::int64_t> InlineCounts::*field) {
  std::int64_t total = 0;
  for (const InlineCounts& counts : inline_counts) total += (counts.*field).load(std::memory_order_relaxed);
  return total;
}

Allocator& allocator_of(Device device) {
  return device.is_cpu() ? cpu::allocator() : cuda::allocator(device.index());
}

}  // namespace

class Pool {
 public:
  explicit Pool(Allocator& owner) : owner_(owner), id_(owner.open_pool()) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { owner_.close_pool(id_); }

  std::uint64_t id() const { return id_; }

 private:
  Allocator& owner_;
  std::uint64_t id_;
};

std::shared_ptr<Pool> make_pool(Device device) { return std::make_shared<Pool>(allocator_of(device)); }

Allocation allocate(std::size_t bytes, Stream& stream, Pool* pool) {
  if (const CaptureStream* capturing = capture_stream_on(stream.device());
      pool == nullptr && capturing == &stream)
    pool = capturing->pool();
  const std::uint64_t pool_id = pool != nullptr ? pool->id() : 0;
  if (stream.device().is_cpu()) {
    const bool limited = cpu_is_limited.load(std::memory_order_relaxed);
    return cpu::allocator().allocate(bytes, nullptr, pool_id,
                                     limited ? inline_total(&InlineCounts::bytes) : 0);
  }
  Allocator& allocator = cuda::allocator(stream.device().index());
  if (pool != nullptr) return allocator.allocate(bytes, &stream, pool_id);
  cuda::check_can_allocate(stream);
  run_finished_callbacks();
  const Allocation allocation = allocator.allocate(bytes, &stream, pool_id);
  std::unique_ptr<Block, void (*)(Block*)> owner(allocation.block, release);
  cuda::poison_if_asked(stream, *owner);
  return {allocation.data, owner.release()};
}

Allocation allocate_pinned(std::size_t bytes) { return cuda::pinned_allocator().allocate(bytes, nullptr, 0); }

void mark_use(Block* block, Stream& stream) {
  if (block->arena->key.stream != &stream) block->arena->owner.mark_use(block, stream);
}

void mark_lent(Block* block) { block->arena->owner.mark_lent(block); }

void release(Block* block) noexcept { block->arena->owner.release(block); }

void count_inline_allocation(std::size_t bytes) {
  if (cpu_is_limited.load(std::memory_order_relaxed)) {
    cpu::allocator().check_limit(bytes, inline_total(&InlineCounts::bytes));
  }
  InlineCounts& counts = own_counts();
  counts.bytes.fetch_add(static_cast<std::int64_t>(bytes), std::memory_order_relaxed);
  // Not worth a second locked instruction: threads that share a line can at worst miss a count.
  counts.allocations.store(counts.allocations.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void count_inline_release(std::size_t bytes) noexcept {
  own_counts().bytes.fetch_sub(static_cast<std::int64_t>(bytes), std::memory_order_relaxed);
}

}  // namespace kiln::backend

namespace kiln {

using backend::Allocator;
using backend::allocator_of;

MemoryStats memory_stats(Device device) {
  MemoryStats stats = allocator_of(device).stats();
  if (device.is_cuda()) return stats;
  const std::int64_t inline_bytes = backend::inline_total(&backend::InlineCounts::bytes);
  stats.allocated_bytes += inline_bytes;
  stats.reserved_bytes += inline_bytes;
  stats.peak_allocated_bytes = std::max(stats.peak_allocated_bytes, stats.allocated_bytes);
  stats.peak_reserved_bytes = std::max(stats.peak_reserved_bytes, stats.reserved_bytes);
  stats.allocations += backend::inline_total(&backend::InlineCounts::allocations);
  return stats;
}

void reset_peak_memory_stats(Device device) { allocator_of(device).reset_peaks(); }

void empty_cache() {
  backend::cpu::allocator().empty_cache();
  for (Allocator* allocator : backend::cuda::allocators_in_use()) allocator->empty_cache();
  backend::run_finished_callbacks();
}

void set_memory_limit(std::optional<std::int64_t> bytes, Device device) {
  if (bytes && *bytes < 0) {
    throw Error(
        fmt::format("set_memory_limit: expected a number of bytes that is not negative, got {}", *bytes));
  }
  allocator_of(device).set_limit(bytes.value_or(Allocator::no_limit));
  if (device.is_cpu()) backend::cpu_is_limited = bytes.has_value();
}

std::optional<std::int64_t> memory_limit(Device device) {
  const std::int64_t bytes = allocator_of(device).limit();
  return bytes == Allocator::no_limit ? std::nullopt : std::optional(bytes);
}

}  // namespace kiln
