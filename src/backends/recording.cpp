#include "backends/recording.h"

#include <fmt/core.h>

#include "backends/cpu/interface.h"
#include "backends/cuda/interface.h"
#include "kiln/error.h"

namespace kiln::backend {
namespace {

constinit thread_local Recording* active = nullptr;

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

void Recording::submit(const Launch& launch) {
  Launch kept = launch;
  kept.arguments = arguments_.emplace_back(launch.arguments.begin(), launch.arguments.end());
  steps_.emplace_back(kept);
}

void Recording::submit(const Copy& copy) {
  if (copy.bytes > 0) steps_.emplace_back(copy);
}

void Recording::submit(const Call& call) { steps_.emplace_back(call); }

void Recording::synchronize() { refuse("synchronize", nothing_runs); }

bool Recording::is_idle() { refuse("Stream::query", nothing_runs); }

std::unique_ptr<Event> Recording::mark(bool /*timed*/) { return std::make_unique<RecordedEvent>(); }

void Recording::wait_for(const Event& event) {
  // Waiting now puts every replay after the event.
  if (dynamic_cast<const RecordedEvent*>(&event) == nullptr) event.wait();
}

void* Recording::native() const {
  refuse("Stream::native", "work that is launched on it directly would not be replayed; use a CudaKernel");
}

std::unique_ptr<Recording> make_recording(Device device) {
  return device.is_cpu() ? cpu::make_recording() : cuda::make_recording(device.index());
}

Recording* active_recording() { return active; }

void set_active_recording(Recording* recording) noexcept { active = recording; }

void refuse_capture(std::string_view operation, std::string_view reason) {
  if (any_capture() && active != nullptr) refuse(operation, reason);
}

}  // namespace kiln::backend
