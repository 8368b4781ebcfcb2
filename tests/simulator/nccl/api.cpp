// The entry points of NCCL. As in the real one, a call on a non-blocking communicator answers ncclInProgress
// and its work is not on the stream until ncclCommGetAsyncError has said ncclSuccess. Here that takes two
// questions.

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <utility>
#include <vector>

#include "collective.h"
#include "simulator/control.h"

using namespace sim::nccl;

struct ncclComm {
  std::shared_ptr<Meeting> meeting;
  CUcontext context = nullptr;
  bool is_blocking = false;
  bool is_joining = true;
  int polls_left = 0;
  std::vector<Collective> taken{};
  ncclResult_t error = ncclSuccess;
};

namespace {

constexpr const char* id_prefix = "/kiln-simulated-nccl-";

thread_local std::string last_error;
thread_local int group_depth = 0;
thread_local ncclComm_t group_communicator = nullptr;
thread_local std::vector<Collective> group_calls;

ncclResult_t refuse(ncclResult_t result, const std::string& text) {
  last_error = text;
  kiln_sim_report(("NCCL: " + text).c_str());
  return result;
}

ncclResult_t take(ncclComm_t communicator, Collective call) {
  if (communicator == nullptr) return refuse(ncclInvalidArgument, "the communicator is null");
  if (communicator->is_joining || communicator->polls_left > 0)
    return refuse(ncclInvalidArgument, "the communicator's last call is still in progress");
  if (size_of(call.type) == 0) return refuse(ncclInvalidArgument, "the data type is not valid");
  if (call.op == ncclProd || call.op > ncclAvg)
    return refuse(ncclInvalidArgument, "the reduction is not simulated");
  if (call.root < 0 || call.root >= communicator->meeting->size)
    return refuse(ncclInvalidArgument, "the root is not a rank");
  if (group_communicator != nullptr && group_communicator != communicator)
    return refuse(ncclInvalidUsage, "a group of several communicators is not simulated");
  ncclGroupStart();
  call.meeting = communicator->meeting;
  call.position = group_calls.size();
  group_communicator = communicator;
  group_calls.push_back(std::move(call));
  return ncclGroupEnd();
}

void enqueue_taken(ncclComm& communicator) {
  cuCtxPushCurrent(communicator.context);
  for (const Collective& call : std::exchange(communicator.taken, {})) {
    const CUresult result = kiln_sim_enqueue(
        call.stream, [](void* data) { return run(*static_cast<Collective*>(data)); },
        [](void* data) { delete static_cast<Collective*>(data); }, new Collective(call));
    if (result != CUDA_SUCCESS) communicator.error = ncclUnhandledCudaError;
  }
  CUcontext popped = nullptr;
  cuCtxPopCurrent(&popped);
}

/// Has a blocking communicator finish the call that it has begun.
ncclResult_t conclude(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  while (communicator->is_blocking && state == ncclInProgress) {
    if (communicator->is_joining) usleep(1000);
    ncclCommGetAsyncError(communicator, &state);
  }
  return state;
}

/// The real library would open a context on GPU 0, or fail, where a caller has no way to notice.
void require_own_context(const ncclComm& communicator, const char* call) {
  CUcontext current = nullptr;
  if (cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == communicator.context) return;
  std::fprintf(stderr, "CUDA simulator: NCCL: %s without the communicator's context\n", call);
  std::abort();
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  const char* text = std::getenv("KILN_SIM_NCCL");
  *version = text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  if (result == ncclInvalidArgument) return "invalid argument";
  return result == ncclInvalidUsage ? "invalid usage" : "unhandled error";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) { return last_error.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  const auto now = static_cast<long long>(std::chrono::steady_clock::now().time_since_epoch().count());
  std::snprintf(id->internal, sizeof(id->internal), "%s%d-%lld", id_prefix, getpid(), now);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const std::string name(id.internal, strnlen(id.internal, sizeof(id.internal)));
  if (!name.starts_with(id_prefix)) return refuse(ncclInvalidArgument, "the id is not from ncclGetUniqueId");
  if (rank < 0 || rank >= ranks || ranks > max_ranks)
    return refuse(ncclInvalidArgument, "the rank is out of range");
  if (config == nullptr || config->magic != 0xcafebeef)
    return refuse(ncclInvalidArgument, "the configuration is not initialised");
  int version = 0;
  ncclGetVersion(&version);
  if (config->blocking == 0 && version / 100 == 226)
    return refuse(ncclInternalError, "version 2.26 hangs at random with blocking = 0");
  CUcontext context = nullptr;
  CUdevice device = 0;
  if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr ||
      cuCtxGetDevice(&device) != CUDA_SUCCESS)
    return refuse(ncclUnhandledCudaError, "no context is current, so the real library would take GPU 0");
  try {
    *communicator =
        new ncclComm{std::make_shared<Meeting>(name, rank, ranks, device), context, config->blocking != 0};
    return conclude(*communicator);
  } catch (const std::runtime_error& error) {
    return refuse(ncclSystemError, error.what());
  }
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  if (communicator == nullptr) return refuse(ncclInvalidArgument, "the communicator is null");
  if (communicator->is_joining && communicator->meeting->have_all_joined()) {
    communicator->is_joining = false;
    if (communicator->meeting->have_two_one_gpu()) {
      last_error = "Duplicate GPU detected";
      communicator->error = ncclInvalidUsage;
    }
  }
  const bool is_busy =
      communicator->is_joining || (communicator->polls_left > 0 && --communicator->polls_left > 0);
  if (!is_busy && !communicator->taken.empty()) enqueue_taken(*communicator);
  *state = is_busy ? ncclInProgress : communicator->error;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  communicator->polls_left = 2;
  return conclude(communicator);
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  require_own_context(*communicator, __func__);
  if (communicator->polls_left > 0) return refuse(ncclInvalidArgument, "the last call is still in progress");
  delete communicator;
  return ncclSuccess;
}

// It takes no lock of the driver's, which the thread that runs a stuck collective holds.
ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  require_own_context(*communicator, __func__);
  communicator->meeting->is_aborted = true;
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group_depth == 0) return refuse(ncclInvalidUsage, "no group was started");
  if (--group_depth > 0 || group_calls.empty()) return ncclSuccess;
  for (Collective& call : group_calls) call.group_length = group_calls.size();
  group_communicator->taken = std::exchange(group_calls, {});
  group_communicator->polls_left = 2;
  return conclude(std::exchange(group_communicator, nullptr));
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t communicator, cudaStream_t stream) {
  return take(communicator, {Kind::all_reduce, send, receive, count, type, op, 0, stream});
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return take(communicator, {Kind::broadcast, send, receive, count, type, ncclSum, root, stream});
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return take(communicator, {Kind::all_gather, send, receive, count, type, ncclSum, 0, stream});
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return take(communicator, {Kind::reduce_scatter, send, receive, count, type, op, 0, stream});
}
