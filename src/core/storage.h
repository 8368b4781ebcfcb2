#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "backends/capture_stream.h"

namespace kiln {

struct PooledStorages;

/// The memory that a tensor and its views share.
///
/// Note [One allocation]: a storage, the tensor that was made with it and, for a small CPU tensor, the
/// elements too are one heap block. That tensor holds a reference like any other, so the block outlives it
/// when views remain.
class Storage {
 public:
  enum class Kind : std::uint8_t { cached, pinned };

  /// A storage with one reference, and `room` bytes for its first tensor at `room()`.
  static Storage* allocate(std::size_t bytes, Device device, Kind kind, std::size_t room);
  /// The same on the caller's memory. `give_back` may be empty.
  static Storage* borrow(void* data, std::size_t bytes, Device device, std::function<void()> give_back,
                         std::size_t room);

  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  void retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void release() noexcept {
    if (is_unique() || references_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
  }
  bool is_unique() const { return references_.load(std::memory_order_acquire) == 1; }

  void* room() { return this + 1; }
  char* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }
  Device device() const { return device_; }
  bool is_pinned() const { return is_pinned_; }
  /// Two borrowed storages may be the same memory.
  bool is_borrowed() const { return loan_ != nullptr; }
  /// Null unless it was made by a graph's step, from that graph's pool.
  const PooledStorages* pooled() const { return pooled_.get(); }

  /// Counts the writes, so that backward can tell that what it saved has changed.
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  void bump_version() {
    version_.store(version() + 1, std::memory_order_relaxed);
    if (backend::any_capture()) note_captured_write();
  }
  /// For a caller that has put back what the memory held at that version.
  void restore_version(std::uint64_t version) { version_.store(version, std::memory_order_relaxed); }

  /// Must precede any work on this memory that is submitted to a GPU's stream or to a capture stream, unless
  /// a `launch::Call` has been given the tensor.
  void mark_use(backend::Stream& stream);

  /// Notes that another library may queue work on this memory, on streams that kiln does not know.
  void mark_lent();

  /// Whether code outside kiln has had its address, and so may write to it without counting a version.
  bool is_exposed() const { return is_exposed_.load(std::memory_order_relaxed); }
  void set_exposed(bool is_exposed) { is_exposed_.store(is_exposed, std::memory_order_relaxed); }

  /// For a storage that a capture made, which has only a stand-in for an address until then.
  void take_memory(const backend::Allocation& allocation) {
    data_ = static_cast<char*>(allocation.data);
    block_ = allocation.block;
  }

  /// Gives the memory back early, for a storage that lives on only because a tensor lies in its heap block.
  void drop_elements() noexcept;

 private:
  struct Loan;

  Storage(std::size_t bytes, Device device) : bytes_(bytes), device_(device) {}
  ~Storage() = default;
  void destroy() noexcept;
  void note_captured_write();

  alignas(16) std::atomic<int> references_{1};
  bool is_pinned_ = false;
  std::atomic<bool> is_exposed_{false};
  std::atomic<std::uint64_t> version_{0};
  char* data_ = nullptr;
  std::size_t bytes_;
  Device device_;
  backend::Block* block_ = nullptr;
  Loan* loan_ = nullptr;
  std::shared_ptr<PooledStorages> pooled_;
};

}  // namespace kiln
