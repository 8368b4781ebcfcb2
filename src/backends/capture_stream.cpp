#include "backends/capture_stream.h"

#include <fmt/core.h>

#include "backends/cpu/interface.h"
#include "backends/cuda/interface.h"
#include "kiln/error.h"

namespace kiln::backend {
namespace {

constinit thread_local CaptureStream* active = nullptr;

[[noreturn]] void refuse(std::string_view operation, std::string_view reason) {
  throw Error(fmt::format("{}: cannot be captured in a Graph, because {}", operation, reason));
}

/// It only orders the recorded work, which the list does already.
class RecordedEvent final : public Event {
 public:
  bool reached() const override { refuse_use(); }
  void wait() const override { refuse_use(); }
  double milliseconds_until(const Event& /*end*/) const override { refuse_use(); }

 private:
  [[noreturn]] static void refuse_use() {
    throw Error("Event: it was recorded while a Graph was captured, so it marks no work; record it again");
  }
};

constexpr std::string_view nothing_runs = "no work runs until the replay; wait after replay instead";

}  // namespace

constinit std::atomic<int> captures_running{0};

void CaptureStream::submit(const Launch& launch) {
  Launch kept = launch;
  kept.arguments = arguments_.emplace_back(launch.arguments.begin(), launch.arguments.end());
  steps_.emplace_back(kept);
}

void CaptureStream::submit(const Copy& copy) {
  if (copy.bytes > 0) steps_.emplace_back(copy);
}

void CaptureStream::submit(const Callback& call) { steps_.emplace_back(call); }

void CaptureStream::synchronize() { refuse("synchronize", nothing_runs); }

bool CaptureStream::is_idle() { refuse("Stream::query", nothing_runs); }

std::unique_ptr<Event> CaptureStream::mark(bool /*timed*/) { return std::make_unique<RecordedEvent>(); }

void CaptureStream::wait_for(const Event& event) {
  // Waiting now puts every replay after the event.
  if (dynamic_cast<const RecordedEvent*>(&event) == nullptr) event.wait();
}

void* CaptureStream::native() const {
  refuse("Stream::native", "work that is launched on it directly would not be replayed; use a CudaKernel");
}

std::unique_ptr<CaptureStream> make_capture_stream(Device device) {
  return device.is_cpu() ? cpu::make_capture_stream() : cuda::make_capture_stream(device.index());
}

CaptureStream* active_capture_stream() { return active; }

void set_active_capture_stream(CaptureStream* capturing) noexcept { active = capturing; }

void refuse_capture(std::string_view operation, std::string_view reason) {
  if (any_capture() && active != nullptr) refuse(operation, reason);
}

}  // namespace kiln::backend
