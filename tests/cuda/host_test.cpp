// A host application that reads kiln's memory on its own stream, or captures a stream that kiln works on.

#include <dlpack/dlpack.h>

#include "cuda/simulation.h"

#define CALL_HOST_DRIVER(name, ...) REQUIRE(FROM_DRIVER(name)(__VA_ARGS__) == CUDA_SUCCESS)

namespace kiln::test {
namespace {

/// The primary context made current, with a stream in it. The stream is left alive, since kiln may know it.
struct Host {
  Host() {
    CALL_HOST_DRIVER(cuDevicePrimaryCtxRetain, &context, default_device().index());
    CALL_HOST_DRIVER(cuCtxPushCurrent, context);
    CALL_HOST_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  }
  ~Host() {
    FROM_DRIVER(cuCtxPopCurrent)(&context);
    FROM_DRIVER(cuDevicePrimaryCtxRelease)(default_device().index());
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

/// Captures what `work` puts on the stream into a graph of the host's, and launches that twice.
void capture_and_launch_twice(CUstream stream, const std::function<void()>& work) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CALL_HOST_DRIVER(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  CHECK_NOTHROW(work());
  CALL_HOST_DRIVER(cuStreamEndCapture, stream, &graph);
  CALL_HOST_DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int round = 0; round < 2; ++round) CALL_HOST_DRIVER(cuGraphLaunch, executable, stream);
  CALL_HOST_DRIVER(cuStreamSynchronize, stream);
  CALL_HOST_DRIVER(cuGraphExecDestroy, executable);
  CALL_HOST_DRIVER(cuGraphDestroy, graph);
}

CUdeviceptr address_of(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

TEST_CASE("memory lent through DLPack is not reused while the receiver's stream may read it") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Host host;
  const Tensor received = zeros({1000});
  DLManagedTensor* lent = to_dlpack(full({1000}, 1.0));
  CALL_HOST_DRIVER(cuMemcpyDtoDAsync, address_of(received.data_ptr()), address_of(lent->dl_tensor.data), 4000,
                   host.stream);
  lent->deleter(lent);
  const Tensor other = full({1000}, 5.0);
  synchronize();
  CALL_HOST_DRIVER(cuStreamSynchronize, host.stream);
  expect_equal(received, ones({1000}));
}

TEST_CASE("memory that was lent through DLPack does come back, with few waits") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  empty_cache();
  const std::int64_t before = memory_stats().reserved_bytes;
  const DriverCounts counts;
  for (int round = 0; round < 100; ++round) {
    DLManagedTensor* lent = to_dlpack(empty({1 << 20}), {.non_blocking = true});
    lent->deleter(lent);
  }
  CHECK(counts.of(&KilnSimCounters::synchronizations) <= 10);
  CHECK(memory_stats().reserved_bytes - before <= 100 << 20);
  empty_cache();
  CHECK(memory_stats().reserved_bytes == before);
}

TEST_CASE("a host's own capture may hold work in place, and is refused whatever needs kiln's memory") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Host host;
  const Tensor on_host = ones({3}, {.device = Device()});
  for (const Stream& stream :
       {Stream::from_native(host.stream, default_device()), Stream(default_device())}) {
    const StreamGuard guard(stream);
    const Tensor x = ones({3});
    (x * 2).mul_(2);
    capture_and_launch_twice(static_cast<CUstream>(stream.native()), [&] {
      x.mul_(2);
      CHECK_ERROR(x * 2, "cannot allocate", "capturing", "kiln::Graph");
      CHECK_ERROR(x.copy_(on_host), "pageable", "capturing");
    });
    expect_values(x, {4, 4, 4});
  }
}

}  // namespace
}  // namespace kiln::test
