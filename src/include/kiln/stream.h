#pragma once

// Queues of GPU work. On the CPU each operation has finished when it returns, so everything here is
// allowed there and has nothing to wait for.

#include <memory>

#include "kiln/api.h"
#include "kiln/device.h"

namespace kiln {

namespace backend {
class Event;
class Stream;
}  // namespace backend

class Event;

/// An ordered queue of work on one device. Copies name the same queue, which lasts as long as the process:
/// make a few and keep them.
class KILN_API Stream {
 public:
  /// A new queue that runs beside the others.
  explicit Stream(Device device);
  /// The caller's own `CUstream` or `cudaStream_t`, in the device's primary context. kiln never destroys it.
  /// It must outlive the tensors that were made or used on it.
  static Stream from_native(void* cuda_stream, Device device);

  Device device() const { return device_; }
  /// The `CUstream`; null on the CPU.
  void* native() const;

  /// Whether all the work so far has finished.
  bool query() const;
  /// Waits for the work so far, and throws an error found in its data.
  void synchronize() const;
  /// Later work on this stream waits for the event, or for the other stream's work so far. The host goes on.
  void wait_event(const Event& event) const;
  void wait_stream(const Stream& other) const;

  friend bool operator==(const Stream& a, const Stream& b) = default;

 private:
  friend struct StreamAccess;
  Stream(Device device, backend::Stream* queue) : device_(device), queue_(queue) {}

  Device device_;
  backend::Stream* queue_ = nullptr;
};

/// The stream that all threads share until they choose another.
KILN_API Stream default_stream(Device device = default_device());
/// Where this thread's operations on the device go.
KILN_API Stream current_stream(Device device = default_device());
KILN_API void set_current_stream(const Stream& stream);

/// Makes a stream this thread's current one on its device while the guard lives.
class KILN_API StreamGuard {
 public:
  explicit StreamGuard(const Stream& stream);
  ~StreamGuard();
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;

 private:
  Stream previous_;
};

struct EventOptions {
  /// Needed for `elapsed_time`.
  bool enable_timing = false;
};

/// A point in a stream. One that was never recorded counts as reached.
class KILN_API Event {
 public:
  explicit Event(EventOptions options = {});
  Event(Event&& other) noexcept;
  Event& operator=(Event&& other) noexcept;
  ~Event();

  /// Marks the end of the stream's work so far, in place of an earlier mark.
  void record(const Stream& stream = current_stream());
  bool query() const;
  void synchronize() const;
  /// Milliseconds from this event to `end`, after waiting for both.
  double elapsed_time(const Event& end) const;

 private:
  friend class Stream;

  EventOptions options_;
  Device device_;
  std::unique_ptr<backend::Event> mark_;
};

}  // namespace kiln
