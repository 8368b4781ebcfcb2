#include "core/capture.h"

#include <utility>

namespace kiln {
namespace {

constinit thread_local Capture* thread_capture = nullptr;

}  // namespace

Capture::Capture(Device device, Recorder* recorder, bool watches_handles)
    : recorder_(recorder), watches_handles_(watches_handles), stream_(backend::make_capture_stream(device)) {}

Capture::~Capture() {
  for (const auto& entry : kept_) entry.first->release();
}

Capture* Capture::of_thread() { return thread_capture; }

void Capture::run(const std::function<void()>& step) {
  thread_capture = this;
  ++backend::captures_running;
  set_paused(false);
  try {
    step();
  } catch (...) {
    close();
    throw;
  }
  close();
}

void Capture::set_paused(bool is_paused) noexcept {
  backend::set_active_capture_stream(is_paused ? nullptr : stream_.get());
}

void Capture::close() {
  set_paused(true);
  thread_capture = nullptr;
  --backend::captures_running;
  handles.close([this](Storage& storage) { return kept_.contains(&storage); });
  if (Recorder* recorder = std::exchange(recorder_, nullptr)) give_memory(*recorder);
  pooled_->is_open = false;
}

void Capture::give_memory(Recorder& recorder) {
  const std::lock_guard lock(pooled_->mutex);
  try {
    for (Storage* storage : pooled_->live) {
      const void* stand_in = storage->data();
      storage->take_memory(backend::allocate(storage->bytes(), *stream_, stream_->pool()));
      recorder.note_held(stand_in, storage->data());
      // Zeros, so that a gradient which a failed capture leaves behind adds nothing to the next one.
      stream_->fill_with_zeros(storage->data(), storage->bytes());
    }
  } catch (...) {
    pooled_->is_stranded = true;
    ++backend::captures_running;
    throw;
  }
}

std::shared_ptr<PooledStorages> Capture::note_made(Storage& storage, bool is_pooled) {
  if (!is_pooled) {
    made_aside_.insert(&storage);
    return nullptr;
  }
  const std::lock_guard lock(pooled_->mutex);
  pooled_->live.insert(&storage);
  return pooled_;
}

void Capture::keep(Storage& storage, bool is_written) {
  if (recorder_ == nullptr || owns(storage) || storage.bytes() == 0) return;
  const auto [entry, is_new] = kept_.try_emplace(&storage, false);
  if (is_new) storage.retain();
  entry->second |= is_written;
}

bool Capture::writes(Storage& storage) const {
  const auto entry = kept_.find(&storage);
  return entry != kept_.end() && entry->second;
}

void Capture::check_nothing_was_replaced() const {
  for (const auto& [storage, is_written] : kept_) {
    // The owner of borrowed memory can still change it, and so can another graph's replay what that made.
    const bool changes_elsewhere = storage->is_borrowed() || (storage->pooled() != nullptr && !is_written);
    if (!storage->is_unique() || changes_elsewhere || was_made_aside(*storage)) continue;
    if (is_written) {
      fail("Graph",
           "the step updates a tensor of {} bytes from before the capture and then drops it, so every replay "
           "would add to the old values; if it is a gradient, clear the gradients before capturing",
           storage->bytes());
    }
    fail("Graph",
         "the step reads a tensor of {} bytes from before the capture and then replaces it, so every replay "
         "would read the old values; write x.copy_(y) in place of x = y",
         storage->bytes());
  }
}

void Capture::bump_versions() const {
  for (const auto& [storage, is_written] : kept_) {
    if (is_written) storage->bump_version();
  }
  const std::lock_guard lock(pooled_->mutex);
  for (Storage* storage : pooled_->live) storage->bump_version();
}

void check_has_values(OpName op, const Storage& storage) {
  const PooledStorages* pooled = storage.pooled();
  if (pooled == nullptr || !pooled->is_open) return;
  if (const Capture* capture = Capture::active(); capture != nullptr && capture->owns(storage)) return;
  if (pooled->is_stranded)
    fail(op, "the tensor was made by a Graph that ran out of memory, so it has no values");
  fail(op, "the tensor was made by a Graph that is still being captured, so it has no values until a replay");
}

void check_host_may_read(OpName op, const Tensor& tensor) {
  if (!backend::any_capture()) return;
  backend::refuse_capture(op,
                          "it takes a tensor's values to the host; do it before the capture or after replay");
  check_has_values(op, *impl(tensor, op).storage);
}

}  // namespace kiln
