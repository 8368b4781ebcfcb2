#include "kiln/graph.h"

#include "core/capture.h"
#include "core/use_observer.h"
#include "graph/variable.h"
#include "ops/creation/philox.h"
#include "schedule/run.h"
#include "schedule/schedule.h"

namespace kiln {

class Graph::State {
 public:
  State(const std::function<void()>& step, Device device) : State(step, launch::Recording(device)) {}
  State(const std::function<void()>& step, launch::Recording recording)
      : capture_(recording.device, &recording, true) {
    try {
      const schedule::PassSet passes = schedule::chosen_passes();
      capture_.run(step);
      capture_.check_nothing_was_replaced();
      launches_ = schedule::keep_launches(make_schedule(schedule::Plan(std::move(recording)), passes), {});
      variables_.adopt(capture_);
    } catch (...) {
      wait_for_setup();
      throw;
    }
    wait_for_setup();
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    try {
      if (last_replay_) last_replay_->wait();
    } catch (const Error&) {
      return;  // A context that has failed runs nothing more.
    }
  }

  void replay() {
    const std::lock_guard lock(mutex_);
    backend::Stream& stream = backend::current_stream(capture_.device());
    if (last_replay_ && last_stream_ != &stream) stream.wait_for(*last_replay_);
    for (const auto& condition : capture_.conditions) condition(capture_);
    variables_.prepare_replay();
    ops::start_draws(capture_);
    capture_.bump_versions();
    variables_.note_replayed();
    launches_->replay();
    if (stream.device().is_cpu()) return;
    last_replay_ = stream.mark(false);
    last_stream_ = &stream;
  }

  const backend::CaptureStream& stream() const { return *launches_; }

 private:
  /// The constants and the zeros were queued on this stream, and another may use them next.
  void wait_for_setup() const { backend::current_stream(capture_.device()).mark(false)->wait(); }

  Capture capture_;
  std::unique_ptr<backend::CaptureStream> launches_;
  replay::Variables variables_;
  std::mutex mutex_;
  std::unique_ptr<backend::Event> last_replay_;
  const backend::Stream* last_stream_ = nullptr;
};

Graph::Graph() = default;
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Graph::Graph(const std::function<void()>& step, const GraphOptions& options) {
  if (!step) fail("Graph", "expected a step to capture, got an empty function");
  if (Capture::of_thread() != nullptr)
    fail("Graph", "this thread is capturing another graph; capture one after the other");
  state_ = std::make_unique<State>(step, options.device ? *options.device : default_device());
}

Graph::State& Graph::state(const char* op) const {
  if (!state_) fail(op, "the graph holds no step");
  return *state_;
}

void Graph::replay() const {
  backend::refuse_capture("Graph::replay", "graphs do not nest; call the inner step itself");
  // Its second call could repeat neither the replay's random numbers nor the state that the replay found.
  if (UseObserver::active() != nullptr)
    fail("Graph::replay",
         "a checkpointed function cannot replay a graph; call the step itself, or replay before");
  state("Graph::replay").replay();
}

Device Graph::device() const { return state("Graph::device").stream().device(); }

std::int64_t Graph::size() const { return static_cast<std::int64_t>(state("Graph::size").stream().size()); }

bool is_capturing() { return Capture::active() != nullptr; }

NoCaptureGuard::NoCaptureGuard() : was_capturing_(is_capturing()) {
  if (was_capturing_) Capture::of_thread()->set_paused(true);
}

NoCaptureGuard::~NoCaptureGuard() {
  if (Capture* capture = Capture::of_thread(); was_capturing_ && capture != nullptr)
    capture->set_paused(false);
}

}  // namespace kiln
