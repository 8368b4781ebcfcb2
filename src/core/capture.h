#pragma once

// What a capture learns of the storages that its step makes and uses. See Note [CaptureStream].

#include <list>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "core/handle_log.h"

namespace kiln {

/// The live storages that were cut from one graph's pool. They hold this, and the graph does not hold them:
/// their memory must come free for the step's later operations.
struct PooledStorages {
  std::mutex mutex;
  std::unordered_set<Storage*> live;
  /// Until the capture ends, they have no memory.
  std::atomic<bool> is_open{true};
  /// Set when there was none to give them either. The capture then counts as running while they live, so that
  /// each use of them is checked and refused.
  bool is_stranded = false;

  ~PooledStorages() {
    if (is_stranded) --backend::captures_running;
  }
};

/// Takes a capture's work before it reaches the stream. The storages that are made meanwhile have no memory,
/// only stand-ins for addresses.
class Recorder {
 public:
  virtual void* stand_in_address(std::size_t bytes) = 0;
  /// The storage with that stand-in has outlived the step, and this is its memory.
  virtual void note_held(const void* stand_in, void* memory) = 0;

 protected:
  ~Recorder() = default;
};

class Capture {
 public:
  /// Without a recorder, work goes to the stream, and its memory is the caller's to keep alive. Only a user's
  /// step needs its handles watched.
  explicit Capture(Device device, Recorder* recorder = nullptr, bool watches_handles = false);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  /// The one that this thread is in, paused or not; or null.
  static Capture* of_thread();
  /// The same, but null while it is paused.
  static Capture* active() {
    return backend::any_capture() && backend::active_capture_stream() != nullptr ? of_thread() : nullptr;
  }

  /// Calls `step` with this thread's work on the device going to the capture stream. Afterwards, even if it
  /// throws, the pooled storages that are left have memory, which holds zeros once the current stream has
  /// run.
  void run(const std::function<void()>& step);
  /// Stops and starts this thread's capture stream, within `run`.
  void set_paused(bool is_paused) noexcept;

  backend::CaptureStream& stream() const { return *stream_; }
  /// Nothing else may be asked afterwards.
  std::unique_ptr<backend::CaptureStream> take_stream() { return std::move(stream_); }
  Device device() const { return stream_->device(); }
  /// Null once `run` is over.
  Recorder* recorder() const { return recorder_; }
  bool watches_handles() const { return watches_handles_; }

  /// Notes a new storage. Returns what it must hold if it is from the pool, else null.
  std::shared_ptr<PooledStorages> note_made(Storage& storage, bool is_pooled);
  /// Keeps alive a storage that recorded work reads or writes.
  void keep(Storage& storage, bool is_written = false);
  bool owns(const Storage& storage) const { return storage.pooled() == pooled_.get(); }
  /// Whether the step made it, but not from the pool: on the host, or while paused.
  bool was_made_aside(const Storage& storage) const { return made_aside_.contains(&storage); }

  bool writes(Storage& storage) const;
  /// The leaves from before the capture whose gradients the step computes.
  void note_accumulated(const Tensor& leaf) { accumulated_.insert(TensorImpl::of(leaf)); }
  bool accumulates_into(const Tensor& leaf) const { return accumulated_.contains(TensorImpl::of(leaf)); }

  /// Refuses a step that used a tensor from before and then let go of it.
  void check_nothing_was_replaced() const;
  /// Counts a replay's writes, so that backward can tell that what it saved has changed.
  void bump_versions() const;

  HandleLog handles;
  /// Each throws if a replay would no longer do what the step does.
  std::vector<std::function<void(const Capture&)>> conditions;
  /// The random operations on one generator so far, and the seed and the offset that they read at each
  /// replay.
  struct Draws {
    Generator generator;
    Tensor state;
    std::uint64_t count = 0;
  };
  /// A list, so that no handle moves while the log is open.
  std::list<Draws> draws;

 private:
  void close();
  void give_memory(Recorder& recorder);

  Recorder* recorder_;
  bool watches_handles_;
  std::unique_ptr<backend::CaptureStream> stream_;
  std::shared_ptr<PooledStorages> pooled_ = std::make_shared<PooledStorages>();
  /// Each has a reference. The value says whether it is written.
  std::unordered_map<Storage*, bool> kept_;
  /// Only compared. Some are gone, but their addresses can pass to no storage from before the capture.
  std::unordered_set<const Storage*> made_aside_;
  std::unordered_set<const TensorImpl*> accumulated_;
};

/// Runs this thread's work at once while it lives.
class CapturePause {
 public:
  CapturePause() : paused_(Capture::active()) {
    if (paused_ != nullptr) paused_->set_paused(true);
  }
  ~CapturePause() {
    if (paused_ != nullptr) paused_->set_paused(false);
  }
  CapturePause(const CapturePause&) = delete;
  CapturePause& operator=(const CapturePause&) = delete;

 private:
  Capture* paused_;
};

/// Refuses work that runs now on a tensor which an unfinished capture made.
void check_has_values(OpName op, const Storage& storage);

/// For an operation that takes this tensor's values to the host.
void check_host_may_read(OpName op, const Tensor& tensor);

}  // namespace kiln
