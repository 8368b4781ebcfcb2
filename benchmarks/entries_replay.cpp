// A library that entries_peer.py loads into PyTorch. It records the operators that a Python call runs, and
// times them through ATen's dispatcher, so that the peer pays nothing for Python.

#ifdef BENCHMARK_LIBTORCH
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <chrono>
#include <memory>
#include <vector>

namespace {

struct Step {
  c10::OperatorHandle op;
  std::vector<c10::IValue> arguments;
};

std::vector<Step> steps;
at::CallbackHandle recorder;
/// What an operator calls in its turn is not recorded.
int depth = 0;

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction& call) {
  if (depth++ == 0 && call.operator_name()) {
    steps.push_back({c10::Dispatcher::singleton().findOp(*call.operator_name()).value(),
                     std::vector<c10::IValue>(call.inputs().begin(), call.inputs().end())});
  }
  return nullptr;
}

void leave(const at::RecordFunction& /*call*/, at::ObserverContext* /*context*/) { --depth; }

void replay(std::vector<c10::IValue>& stack) {
  for (const Step& step : steps) {
    stack.assign(step.arguments.begin(), step.arguments.end());
    step.op.callBoxed(stack);
    stack.clear();
  }
}

}  // namespace

extern "C" void start_recording() {
  steps.clear();
  recorder = at::addThreadLocalCallback(at::RecordFunctionCallback(enter, leave).needsInputs(true));
}

/// Returns the number of operators.
extern "C" int stop_recording() {
  at::removeCallback(recorder);
  return static_cast<int>(steps.size());
}

extern "C" double seconds_of(int repetitions) {
  std::vector<c10::IValue> stack;
  // The first call wakes the threads and fills the caches.
  replay(stack);
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repetitions; ++i) replay(stack);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
#endif
