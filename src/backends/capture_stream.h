#pragma once

// Note [CaptureStream]: while a thread captures a graph, its stream on that device is a `CaptureStream`,
// which keeps the work in a list and runs nothing. A GPU's list becomes a CUDA graph only afterwards, so the
// driver's rules for a capture bind nothing but the submits themselves: the step may compile, plan and
// allocate.
//
// A `Callback` may thus run later, many times, and on another thread or stream. It must own or copy all that
// it reads, and only enqueue. Its workspace comes from `allocate` beforehand and is released after `submit`.

#include <atomic>
#include <variant>
#include <vector>

#include "backends/backend.h"

namespace kiln::backend {

/// Unlike other streams it dies with its graph, so nothing else may keep its address.
class CaptureStream : public Stream {
 public:
  virtual ~CaptureStream() = default;

  void submit(const Launch& launch) final;
  void submit(const Copy& copy) final;
  void submit(const Callback& call) final;
  void synchronize() final;
  bool is_idle() final;
  std::unique_ptr<Event> mark(bool timed) final;
  void wait_for(const Event& event) final;
  void* native() const final;

  /// Serves `allocate` for this stream.
  Pool* pool() const { return pool_.get(); }
  /// Keeps alive something that a launch's arguments point to.
  void keep(std::shared_ptr<const void> object) { objects_.push_back(std::move(object)); }
  std::size_t size() const { return steps_.size(); }

  // These are called while the thread is not capturing, and use its current stream.

  /// Called once, after the last submit.
  virtual void finish() {}
  virtual void replay() = 0;
  virtual void fill_with_zeros(void* data, std::size_t bytes) = 0;

 protected:
  using Step = std::variant<Launch, Copy, Callback>;

  explicit CaptureStream(Device device) : Stream(device), pool_(make_pool(device)) {}

  const std::vector<Step>& steps() const { return steps_; }

 private:
  std::shared_ptr<Pool> pool_;
  std::vector<Step> steps_;
  /// What the launches' spans point to.
  std::vector<std::vector<std::uint64_t>> arguments_;
  std::vector<std::shared_ptr<const void>> objects_;
};

std::unique_ptr<CaptureStream> make_capture_stream(Device device);

/// The captures in progress on all threads. Hot paths test it first, since a thread-local costs a call.
extern std::atomic<int> captures_running;

inline bool any_capture() { return captures_running.load(std::memory_order_relaxed) != 0; }

/// This thread's, or null.
CaptureStream* active_capture_stream();
void set_active_capture_stream(CaptureStream* capturing) noexcept;

/// This thread's if it is on that device, or null.
inline CaptureStream* capture_stream_on(Device device) {
  CaptureStream* capturing = any_capture() ? active_capture_stream() : nullptr;
  return capturing != nullptr && capturing->device() == device ? capturing : nullptr;
}

/// Throws "`operation`: cannot be captured in a Graph, because `reason`" if this thread is capturing.
void refuse_capture(std::string_view operation, std::string_view reason);

}  // namespace kiln::backend
