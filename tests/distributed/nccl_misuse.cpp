// nccl-misuse: two ranks call the simulated NCCL with different counts, which kiln itself never lets happen.

#include <cuda.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <initializer_list>

namespace {

void settle(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress) ncclCommGetAsyncError(communicator, &state);
}

}  // namespace

int main() {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  const int rank = fork() == 0 ? 1 : 0;
  CUcontext context = nullptr;
  CUdeviceptr memory = 0;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, rank);
  cuCtxSetCurrent(context);
  cuMemAlloc(&memory, 64);

  ncclComm_t communicator = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclCommInitRankConfig(&communicator, 2, id, rank, &config);
  settle(communicator);
  void* data = reinterpret_cast<void*>(memory);
  for (const int count : {4, 4 + rank}) {
    ncclAllReduce(data, data, count, ncclFloat32, ncclSum, communicator, nullptr);
    settle(communicator);
    std::printf("rank %d: %s\n", rank, cuStreamSynchronize(nullptr) == CUDA_SUCCESS ? "done" : "failed");
  }
  ncclCommAbort(communicator);
  if (rank == 0) wait(nullptr);
}
