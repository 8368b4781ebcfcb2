// The heuristics, handles and execution. The engines that a caller must pass over come first in every list.

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "descriptors.h"
#include "simulator/control.h"

using namespace sim::dnn;

struct cudnnContext {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::atomic<bool> is_in_use{false};
};

namespace {

// Numbers of input channels at which things go wrong, so that callers' ways out are tested.
/// The plain engine wants more workspace than any GPU has.
constexpr std::int64_t greedy_channels = 107;
/// The plain engine is planned, and then refuses to run.
constexpr std::int64_t fickle_channels = 109;
/// There is no engine.
constexpr std::int64_t unsupported_channels = 113;

constexpr std::int64_t tensor_core_channels = 32;
constexpr std::int64_t tensor_core_alignment = 16;
constexpr std::uint64_t workspace_alignment = 16;

std::atomic<std::uint64_t> plans{0};
std::atomic<std::uint64_t> convolutions{0};

std::int64_t channels_of(const Problem& problem) { return problem.tensors[input].sizes[1]; }

bool suits_tensor_cores(const Problem& problem) {
  const Tensor& filter = problem.tensors[weight];
  return filter.type != CUDNN_DATA_DOUBLE && filter.sizes[0] % tensor_core_channels == 0 &&
         filter.sizes[1] % tensor_core_channels == 0 &&
         std::all_of(problem.tensors.begin(), problem.tensors.end(),
                     [](const Tensor& tensor) { return tensor.alignment >= tensor_core_alignment; });
}

/// Marks an object that serves one thread at a time.
class Use {
 public:
  Use(std::atomic<bool>& flag, const char* rule) : flag_(flag) { require(!flag_.exchange(true), rule); }
  ~Use() { flag_ = false; }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;

 private:
  std::atomic<bool>& flag_;
};

/// A convolution that waits in a stream.
struct Work {
  Meaning plan;
  std::array<CUdeviceptr, 3> addresses{};
  CUdeviceptr workspace = 0;

  const char* run() const {
    std::array<void*, 3> host{};
    for (int i = 0; i < 3; ++i) {
      const Tensor& tensor = plan.problem.tensors[i];
      host[i] = kiln_sim_host_view(addresses[i], tensor.sizes[0] * tensor.strides[0] * size_of(tensor.type));
      if (host[i] == nullptr) return "cuDNN: a tensor lies outside its allocation";
    }
    if (const std::int64_t bytes = workspace_bytes(plan); bytes != 0) {
      void* scratch = kiln_sim_host_view(workspace, bytes);
      if (scratch == nullptr) return "cuDNN: the workspace lies outside its allocation";
      // An engine may leave anything there.
      std::memset(scratch, 0xff, bytes);
    }
    compute(plan.problem, host, plan.engine == Engine::tensor_core);
    return nullptr;
  }
};

Work work_of(const Descriptor& plan, const Descriptor& pack) {
  require(plan.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && plan.is_finalized &&
              pack.kind == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR && pack.is_finalized,
          "expected a finalised plan and a finalised variant pack");
  Work work{.plan = plan.meaning, .workspace = pack.value<CUdeviceptr>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)};
  for (int i = 0; i < 3; ++i) {
    const Tensor& tensor = plan.meaning.problem.tensors[i];
    for (int place = 0; place < 3; ++place) {
      if (pack.value<std::int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, place) == tensor.id)
        work.addresses[i] = pack.value<CUdeviceptr>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, place);
    }
    require(work.addresses[i] != 0, "the variant pack lacks a tensor", CUDNN_STATUS_BAD_PARAM_NULL_POINTER);
    require(work.addresses[i] % tensor.alignment == 0, "a pointer is less aligned than its descriptor says",
            CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
  }
  require(
      workspace_bytes(work.plan) == 0 || (work.workspace != 0 && work.workspace % workspace_alignment == 0),
      "the workspace is missing or misaligned");
  return work;
}

/// The real library looks for these only when it first needs them, and ends the process if one is missing.
void load_parts_or_abort() {
  Dl_info own{};
  dladdr(&plans, &own);
  const std::string path = own.dli_fname;
  const std::vector<std::string> names{"libcudnn_graph.so.9", "libcudnn_heuristic.so.9",
                                       "libcudnn_engines_precompiled.so.9",
                                       "libcudnn_engines_runtime_compiled.so.9",
                                       "libcublasLt.so." + std::to_string(cudnnGetCudartVersion() / 1000)};
  for (const std::string& name : names) {
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) continue;
    if (dlopen((path.substr(0, path.rfind('/') + 1) + name).c_str(), RTLD_LAZY) != nullptr) continue;
    std::fprintf(stderr, "simulated cuDNN: cannot load %s\n", name.c_str());
    std::abort();
  }
}

void require_current(const cudnnContext& handle) {
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  require(current == handle.context, "the handle is not of the current context");
}

}  // namespace

namespace sim::dnn {

std::vector<Engine> engines_for(const Problem& problem, cudnnBackendHeurMode_t mode) {
  if (channels_of(problem) == unsupported_channels) return {};
  if (mode == CUDNN_HEUR_MODE_FALLBACK) return {Engine::compiled, Engine::fallback};
  std::vector<Engine> engines{Engine::compiled, Engine::down_converting, Engine::roughly_summing,
                              Engine::unplannable};
  if (suits_tensor_cores(problem)) engines.push_back(Engine::tensor_core);
  if (problem.groups() == 1) engines.push_back(Engine::plain);
  return engines;
}

std::vector<int> numerical_notes(Engine engine) {
  if (engine == Engine::down_converting) return {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS};
  if (engine == Engine::roughly_summing) return {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
  if (engine == Engine::tensor_core)
    return {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  return {};
}

std::vector<int> behavior_notes(Engine engine) {
  if (engine == Engine::compiled) return {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION};
  return {};
}

void check_plan(const Meaning& plan) {
  require(plan.engine != Engine::unplannable, "the engine does not serve this problem",
          CUDNN_STATUS_NOT_SUPPORTED);
  ++plans;
}

std::int64_t workspace_bytes(const Meaning& plan) {
  if (plan.engine == Engine::fallback) return 0;
  return channels_of(plan.problem) == greedy_channels ? std::int64_t{1} << 40
                                                      : channels_of(plan.problem) * 67;
}

}  // namespace sim::dnn

// Totals since the process started. Tests look them up with dlsym.
extern "C" std::uint64_t kiln_sim_cudnn_plans() { return plans; }
extern "C" std::uint64_t kiln_sim_cudnn_convolutions() { return convolutions; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  load_parts_or_abort();
  return call([&] {
    // The real one allocates too, which a capture may forbid.
    CUdeviceptr memory = 0;
    require(cuMemAlloc(&memory, 1) == CUDA_SUCCESS && cuMemFree(memory) == CUDA_SUCCESS,
            "the handle's memory cannot be allocated", CUDNN_STATUS_NOT_INITIALIZED);
    *handle = new cudnnContext;
    cuCtxGetCurrent(&(*handle)->context);
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return call([&] {
    const Use use(handle->is_in_use, "two threads use one handle at once");
    require_current(*handle);
    handle->stream = stream;
  });
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  return call([&] {
    const Use handle_use(handle->is_in_use, "two threads use one handle at once");
    const Use plan_use(descriptor_of(plan).is_in_use, "two threads execute one plan at once");
    // Gives another thread its chance to break those rules.
    std::this_thread::yield();
    require_current(*handle);
    require(descriptor_of(plan).value<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)->context ==
                handle->context,
            "the plan is another GPU's");
    const Work work = work_of(descriptor_of(plan), descriptor_of(pack));
    require(work.plan.engine >= Engine::tensor_core,
            "the engine compiles or loses precision, as its notes say", CUDNN_STATUS_EXECUTION_FAILED);
    require(work.plan.engine != Engine::plain || channels_of(work.plan.problem) != fickle_channels,
            "the engine cannot be launched", CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM);
    const auto run = [](void* data) { return static_cast<Work*>(data)->run(); };
    const auto release = [](void* data) { delete static_cast<Work*>(data); };
    require(kiln_sim_enqueue(handle->stream, run, release, new Work(work)) == CUDA_SUCCESS,
            "the driver refused the launch", CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER);
    ++convolutions;
  });
}
