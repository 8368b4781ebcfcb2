#include "kiln/stream.h"

#include <fmt/core.h>

#include "backends/capture_stream.h"
#include "backends/cuda/interface.h"
#include "backends/memory/deferred.h"
#include "kiln/error.h"

namespace kiln {

/// The CPU's streams are all alike, so a public one holds no queue for them.
struct StreamAccess {
  static Stream wrap(backend::Stream& queue) {
    return {queue.device(), queue.device().is_cpu() ? nullptr : &queue};
  }
  /// A capture takes the work of all the device's streams, in the order of the program.
  static backend::Stream& queue(const Stream& stream) {
    if (backend::CaptureStream* capturing = backend::capture_stream_on(stream.device_)) return *capturing;
    return stream.queue_ != nullptr ? *stream.queue_ : backend::current_stream(Device());
  }
  static void make_current(const Stream& stream) {
    if (stream.queue_ != nullptr) backend::cuda::set_current_stream(*stream.queue_);
  }
};

Stream::Stream(Device device)
    : device_(device), queue_(device.is_cpu() ? nullptr : &backend::cuda::new_stream(device.index())) {}

Stream Stream::from_native(void* cuda_stream, Device device) {
  if (device.is_cpu()) throw Error("Stream::from_native: expected a GPU, got cpu");
  return StreamAccess::wrap(backend::cuda::adopt_stream(device.index(), cuda_stream));
}

void* Stream::native() const { return StreamAccess::queue(*this).native(); }

bool Stream::query() const { return StreamAccess::queue(*this).is_idle(); }

void Stream::synchronize() const { StreamAccess::queue(*this).synchronize(); }

void Stream::wait_event(const Event& event) const {
  if (event.mark_) StreamAccess::queue(*this).wait_for(*event.mark_);
}

void Stream::wait_stream(const Stream& other) const {
  Event event;
  event.record(other);
  wait_event(event);
}

Stream default_stream(Device device) {
  return device.is_cpu() ? Stream(device) : StreamAccess::wrap(backend::cuda::default_stream(device.index()));
}

Stream current_stream(Device device) {
  return device.is_cpu() ? Stream(device) : StreamAccess::wrap(backend::cuda::current_stream(device.index()));
}

void set_current_stream(const Stream& stream) { StreamAccess::make_current(stream); }

StreamGuard::StreamGuard(const Stream& stream) : previous_(current_stream(stream.device())) {
  set_current_stream(stream);
}

StreamGuard::~StreamGuard() { set_current_stream(previous_); }

Event::Event(EventOptions options) : options_(options) {}
Event::Event(Event&& other) noexcept = default;
Event& Event::operator=(Event&& other) noexcept = default;
Event::~Event() = default;

void Event::record(const Stream& stream) {
  mark_ = StreamAccess::queue(stream).mark(options_.enable_timing);
  device_ = stream.device();
}

bool Event::query() const { return !mark_ || mark_->reached(); }

void Event::synchronize() const {
  if (mark_) mark_->wait();
  backend::run_finished_callbacks();
}

double Event::elapsed_time(const Event& end) const {
  if (!options_.enable_timing || !end.options_.enable_timing) {
    throw Error("elapsed_time: both events must be made with {.enable_timing = true}");
  }
  if (!mark_ || !end.mark_) throw Error("elapsed_time: both events must have been recorded");
  if (device_ != end.device_) {
    throw Error(fmt::format("elapsed_time: the events are on two devices, {} and {}", to_string(device_),
                            to_string(end.device_)));
  }
  synchronize();
  end.synchronize();
  return mark_->milliseconds_until(*end.mark_);
}

}  // namespace kiln
