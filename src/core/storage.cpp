#include "core/storage.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "backends/memory/lending.h"
#include "core/capture.h"

namespace kiln {
namespace {

/// Keeps the whole block within the size that malloc serves from a per-thread list.
constexpr std::size_t max_inline_bytes = 256;

struct FreeBlock {
  void operator()(void* block) const { ::operator delete(block); }
};
using HeapBlock = std::unique_ptr<void, FreeBlock>;

}  // namespace

struct Storage::Loan {
  std::function<void()> give_back;
  std::mutex mutex;
  std::vector<backend::Stream*> streams;
};

Storage* Storage::allocate(std::size_t bytes, Device device, Kind kind, std::size_t room) {
  // A replay uses a pooled storage's memory after the storage is gone.
  const bool is_pooled = backend::capture_stream_on(device) != nullptr && kind == Kind::cached && bytes != 0;
  const bool is_inline = device.is_cpu() && kind == Kind::cached && bytes <= max_inline_bytes && !is_pooled;
  const std::size_t header = sizeof(Storage) + (room + 15) / 16 * 16;
  HeapBlock heap(::operator new(header + (is_inline ? bytes : 0)));
  backend::Allocation allocation;
  if (is_inline) {
    if (bytes != 0) backend::count_inline_allocation(bytes);
    allocation.data = static_cast<char*>(heap.get()) + header;
  } else if (kind == Kind::pinned) {
    allocation = backend::allocate_pinned(std::max<std::size_t>(bytes, 1));
  } else if (Recorder* recorder = is_pooled ? Capture::of_thread()->recorder() : nullptr) {
    allocation.data = recorder->stand_in_address(bytes);
  } else {
    // An empty tensor needs no memory, but its device must exist all the same.
    backend::Stream& stream = backend::current_stream(device);
    if (bytes != 0) allocation = backend::allocate(bytes, stream);
  }
  auto* storage = new (heap.release()) Storage(bytes, device);
  storage->data_ = static_cast<char*>(allocation.data);
  storage->block_ = allocation.block;
  storage->is_pinned_ = kind == Kind::pinned;
  if (Capture* capture = backend::any_capture() ? Capture::of_thread() : nullptr)
    storage->pooled_ = capture->note_made(*storage, is_pooled);
  return storage;
}

Storage* Storage::borrow(void* data, std::size_t bytes, Device device, std::function<void()> give_back,
                         std::size_t room) {
  auto loan = std::make_unique<Loan>();
  loan->give_back = std::move(give_back);
  auto* storage = new (::operator new(sizeof(Storage) + room)) Storage(bytes, device);
  storage->data_ = static_cast<char*>(data);
  storage->loan_ = loan.release();
  storage->is_exposed_ = true;
  return storage;
}

void Storage::note_captured_write() {
  if (Capture* capture = Capture::active(); capture != nullptr && capture->device() == device_)
    capture->keep(*this, true);
}

void Storage::mark_use(backend::Stream& stream) {
  if (backend::capture_stream_on(stream.device()) == &stream) return Capture::of_thread()->keep(*this);
  if (stream.device().is_cpu()) return;
  if (block_ != nullptr) {
    backend::mark_use(block_, stream);
  } else if (loan_ != nullptr && loan_->give_back) {
    const std::lock_guard lock(loan_->mutex);
    std::vector<backend::Stream*>& streams = loan_->streams;
    if (std::find(streams.begin(), streams.end(), &stream) == streams.end()) streams.push_back(&stream);
  }
}

void Storage::mark_lent() {
  if (block_ != nullptr && device_.is_cuda()) backend::mark_lent(block_);
}

void Storage::drop_elements() noexcept {
  if (pooled_) {
    const std::lock_guard lock(pooled_->mutex);
    pooled_->live.erase(this);
  }
  if (block_ != nullptr) {
    backend::release(block_);
  } else if (loan_ != nullptr) {
    const std::unique_ptr<Loan> loan(loan_);
    if (loan->give_back) backend::run_after_queued_work(loan->streams, std::move(loan->give_back));
  } else if (bytes_ != 0 && !pooled_) {
    backend::count_inline_release(bytes_);
  }
  block_ = nullptr;
  loan_ = nullptr;
  data_ = nullptr;
  bytes_ = 0;
}

void Storage::destroy() noexcept {
  drop_elements();
  this->~Storage();
  ::operator delete(this);
}

}  // namespace kiln
