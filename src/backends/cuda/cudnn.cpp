// cuDNN's convolutions: each GPU's plans, and each thread's handles.

#include <unordered_map>

#include "backends/cuda/cudnn_plan.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/vendor_log.h"
#include "backends/gemm.h"
#include "kiln/cudnn.h"
#include "kiln/error.h"

namespace kiln::backend::cuda {
namespace cudnn {
namespace {

constexpr std::size_t max_plans = 4096;

struct HashProblem {
  std::size_t operator()(const Problem& problem) const {
    const Convolution& c = problem.convolution;
    std::size_t hash = static_cast<std::size_t>(c.pass);
    for (const std::int64_t size :
         {c.batch, c.in_channels, c.out_channels, c.input[0], c.input[1], c.kernel[0], c.stride[0]}) {
      hash = hash * 1'000'003 + size;
    }
    return hash;
  }
};

struct Handle {
  /// Null if the library cannot start on this GPU.
  cudnnHandle_t native = nullptr;
  /// A new handle is on the legacy stream.
  void* stream = nullptr;
  Refused why_absent{};
};

/// What threads share of one GPU. It is never destroyed: the library may be gone by then.
struct Shared {
  std::mutex mutex;
  /// A null one remembers that there is no engine.
  std::unordered_map<Problem, std::shared_ptr<Plan>, HashProblem> plans;
  /// Those of threads that have ended.
  std::vector<Handle> spare_handles;
};

Shared& shared(int index) {
  static auto* const all = new std::array<Shared, most_devices>;
  return (*all)[index];
}

/// Making a handle or a plan may allocate from the driver, which would end a graph's capture.
class OutsideCapture {
 public:
  explicit OutsideCapture(int index) : guard_(gpu(index).context) { exchange(); }
  ~OutsideCapture() { exchange(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  void exchange() { cuThreadExchangeStreamCaptureMode(&mode_); }

  const ContextGuard guard_;
  const jit::SharedLibrary& library = guard_.api.library;
  KILN_DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode);
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// A handle serves one thread at a time. One lock around a shared one would not do: some engines fork onto
/// the handle's own streams, which then stay in one thread's capture until that ends.
thread_local constinit std::array<Handle*, most_devices> thread_handles{};

/// Passes a thread's handles on when it ends.
struct HandleKeeper {
  ~HandleKeeper() {
    for (int index = 0; index < most_devices; ++index) {
      const std::unique_ptr<Handle> handle(std::exchange(thread_handles[index], nullptr));
      if (!handle || handle->native == nullptr) continue;
      const std::lock_guard lock(shared(index).mutex);
      shared(index).spare_handles.push_back(*handle);
    }
  }
};

Handle take_handle(int index) {
  Shared& state = shared(index);
  Handle handle;
  const std::lock_guard lock(state.mutex);
  if (state.spare_handles.empty()) {
    const OutsideCapture outside(index);
    if (const cudnnStatus_t status = api()->cudnnCreate(&handle.native); status != CUDNN_STATUS_SUCCESS) {
      handle = {.why_absent = Refusal(status).what()};
    }
  } else {
    handle = state.spare_handles.back();
    state.spare_handles.pop_back();
  }
  return handle;
}

Handle& thread_handle(int index) {
  if (thread_handles[index] == nullptr) {
    thread_local const HandleKeeper keeper;
    thread_handles[index] = new Handle(take_handle(index));
  }
  return *thread_handles[index];
}

/// Searches without the lock, since that takes milliseconds, and replaces what was known.
std::shared_ptr<Plan> make_plan(int index, const Problem& problem, const Limits& limits,
                                Refused* why = nullptr) {
  const OutsideCapture outside(index);
  const Site site{.handle = thread_handle(index).native, .has_cublaslt = [] { return has_gemm(float32); }};
  std::shared_ptr<Plan> plan = Plan::find(problem, site, limits, why);
  Shared& state = shared(index);
  const std::lock_guard lock(state.mutex);
  if (state.plans.size() == max_plans) state.plans.clear();
  state.plans[problem] = plan;
  return plan;
}

std::shared_ptr<Plan> find_plan(int index, const Problem& problem, Refused* why) {
  {
    Shared& state = shared(index);
    const std::lock_guard lock(state.mutex);
    if (const auto found = state.plans.find(problem); found != state.plans.end()) return found->second;
  }
  return make_plan(index, problem, {}, why);
}

/// What a stream calls: at once or, for a graph, later and on any thread.
struct Execution {
  int index;
  std::shared_ptr<Plan> plan;
  ConvolutionData data;
  void* workspace;

  void operator()(void* native_stream) const {
    Handle& handle = thread_handle(index);
    require_success(handle.native == nullptr ? CUDNN_STATUS_NOT_INITIALIZED : CUDNN_STATUS_SUCCESS);
    if (handle.stream != native_stream) {
      require_success(api()->cudnnSetStream(handle.native, static_cast<cudaStream_t>(native_stream)));
      handle.stream = native_stream;
    }
    run(*plan, handle.native);
  }

  /// An engine may be planned and still refuse to launch. The next that fits the workspace then replaces it.
  void run(Plan& chosen, cudnnHandle_t handle) const {
    try {
      chosen.run(handle, data, workspace);
    } catch (const Refusal& refusal) {
      if (is_fatal(refusal)) throw;
      const auto next = make_plan(index, chosen.problem(), {chosen.rank() + 1, plan->workspace_bytes()});
      if (!next) throw;
      run(*next, handle);
    }
  }

  static bool is_fatal(const Refusal& refusal) {
    return CUDNN_STATUS_CATEGORY(refusal.status) == CUDNN_STATUS_EXECUTION_FAILED;
  }
};

Refused convolve(Stream& stream, const Problem& problem, const ConvolutionData& data) {
  const int index = stream.device().index();
  if (thread_handle(index).native == nullptr) return thread_handle(index).why_absent;
  Refused why = "as before";
  std::shared_ptr<Plan> plan = find_plan(index, problem, &why);
  // From the stream's cache, as cuBLASLt's is.
  Allocation workspace;
  while (plan && plan->workspace_bytes() != 0 && workspace.data == nullptr) {
    try {
      workspace = allocate(plan->workspace_bytes(), stream);
    } catch (const OutOfMemoryError&) {
      why = "there is no room for the workspace of any engine";
      plan = make_plan(index, problem, {plan->rank() + 1, plan->workspace_bytes() / 2});
    }
  }
  if (!plan) return why;
  const std::unique_ptr<Block, void (*)(Block*)> owner(workspace.block, release);
  try {
    stream.submit(Execution{index, std::move(plan), data, workspace.data});
    return {};
  } catch (const Refusal& refusal) {
    if (Execution::is_fatal(refusal)) throw;
    return refusal.what();
  }
}

}  // namespace
}  // namespace cudnn

bool submit_convolution(Stream& stream, const Convolution& convolution, const ConvolutionData& data) {
  if (!is_floating_point(convolution.dtype)) return false;
  if (cudnn::api() == nullptr) return log_vendor_call(convolution, "not loaded");
  const cudnn::Problem problem = cudnn::problem_of(convolution, data, cudnn_allow_tf32());
  return log_vendor_call(convolution, cudnn::convolve(stream, problem, data));
}

}  // namespace kiln::backend::cuda
