// Deferred work, and the rules of capture.
#include <thread>

#include "simulator/selftest/harness.h"

namespace sim::test {
namespace {

/// Two streams, and a word of pinned memory in which each piece of work leaves its digit when it runs.
struct Streams : Gpu {
  Streams() { *digits = 0; }

  CUresult append(int digit, CUstream stream) const {
    return launch(append_kernel, {1, 1, 0, stream}, digits, digit);
  }

  static void order(CUstream earlier, CUstream later) {
    CUevent event = new_event();
    OK(cuEventRecord(event, earlier));
    OK(cuStreamWaitEvent(later, event, 0));
  }

  void begin_capture(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) const {
    OK(cuStreamBeginCapture(a, mode));
  }

  CUgraphExec end_capture() {
    OK(cuStreamEndCapture(a, &graph));
    CUgraphExec executable = nullptr;
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    return executable;
  }

  static const std::string& image() {
    static const std::string cubin =
        compile("KERNEL(int* digits, int digit) { *digits = 10 * *digits + digit; }");
    return cubin;
  }

  CUfunction append_kernel = load(image());
  int* digits = pinned<int>();
  CUstream a = new_stream();
  CUstream b = new_stream();
  CUgraph graph = nullptr;
};

}  // namespace

TEST_CASE_FIXTURE(Streams, "work runs only when its own stream is waited for") {
  OK(append(1, a));
  OK(append(2, b));
  OK(cuStreamSynchronize(nullptr));
  CHECK(*digits == 0);
  OK(cuStreamSynchronize(b));
  CHECK(*digits == 2);
  OK(cuStreamSynchronize(a));
  CHECK(*digits == 21);
}

TEST_CASE_FIXTURE(Streams, "an event orders the work before it and no more") {
  OK(append(1, a));
  order(a, b);
  OK(append(2, a));
  OK(append(3, b));
  OK(cuStreamSynchronize(b));
  CHECK(*digits == 13);
}

TEST_CASE_FIXTURE(Streams, "the legacy stream is ordered with blocking streams only") {
  CUstream blocking = new_stream(CU_STREAM_DEFAULT);
  OK(append(9, a));
  OK(append(1, blocking));
  OK(append(2, nullptr));
  OK(append(3, blocking));
  OK(cuStreamSynchronize(blocking));
  CHECK(*digits == 123);
}

TEST_CASE_FIXTURE(Streams, "a query says not ready at first, but a polling loop ends") {
  CUevent event = new_event();
  OK(append(1, a));
  OK(cuEventRecord(event, a));
  CHECK(cuStreamQuery(a) == CUDA_ERROR_NOT_READY);
  CHECK(cuEventQuery(event) == CUDA_ERROR_NOT_READY);
  CHECK(*digits == 0);
  while (cuEventQuery(event) == CUDA_ERROR_NOT_READY) std::this_thread::yield();
  CHECK(*digits == 1);
}

TEST_CASE_FIXTURE(Streams,
                  "an asynchronous copy reads pageable memory at once, and pinned memory when it runs") {
  const CUdeviceptr memory = allocate(8);
  int pageable = 1;
  *digits = 1;
  OK(cuMemcpyHtoDAsync(memory, &pageable, 4, a));
  OK(cuMemcpyHtoDAsync(memory + 4, digits, 4, a));
  pageable = 2;
  *digits = 2;
  OK(cuStreamSynchronize(a));
  CHECK(download<int>(memory, 2) == std::vector{1, 2});
  OK(cuMemcpyDtoHAsync(digits, memory, 4, a));
  CHECK(*digits == 2);
  OK(cuStreamSynchronize(a));
  CHECK(*digits == 1);
}

TEST_CASE_FIXTURE(Streams, "a host function runs in order and may not call the driver") {
  struct Seen {
    const int* digits;
    int value = 0;
    CUresult code = CUDA_SUCCESS;
  } seen{digits};
  const auto look = [](void* data) {
    auto& out = *static_cast<Seen*>(data);
    out.value = *out.digits;
    out.code = cuCtxSynchronize();
  };
  OK(append(1, a));
  OK(cuLaunchHostFunc(a, look, &seen));
  OK(append(2, a));
  OK(cuStreamSynchronize(a));
  CHECK(seen.value == 1);
  REFUSED(seen.code, CUDA_ERROR_NOT_PERMITTED, "may not call the driver");
}

TEST_CASE_FIXTURE(Streams, "a library's work is deferred, captured and checked") {
  CUdeviceptr memory = upload(std::vector{5});
  OK(cuCtxSynchronize());
  const auto increment = [](void* data) -> const char* {
    auto* value = static_cast<int*>(kiln_sim_host_view(*static_cast<CUdeviceptr*>(data), 4));
    if (value != nullptr) ++*value;
    return nullptr;
  };
  begin_capture();
  OK(kiln_sim_enqueue(a, increment, nullptr, &memory));
  CUgraphExec executable = end_capture();
  OK(cuGraphLaunch(executable, a));
  CHECK(download<int>(memory, 1)[0] == 5);
  OK(cuStreamSynchronize(a));
  CHECK(download<int>(memory, 1)[0] == 6);
  OK(cuMemFree(memory));
  OK(cuGraphLaunch(executable, a));
  REFUSED(cuStreamSynchronize(a), CUDA_ERROR_ILLEGAL_ADDRESS, "no live allocation");
}

TEST_CASE_FIXTURE(Streams, "a graph replays its forks and joins, and promises no order between branches") {
  begin_capture();
  OK(append(1, a));
  order(a, b);
  OK(append(2, a));
  OK(append(3, b));
  order(b, a);
  OK(append(4, a));
  CUgraphExec executable = end_capture();
  OK(cuCtxSynchronize());
  CHECK(*digits == 0);
  OK(cuGraphLaunch(executable, a));
  OK(cuGraphLaunch(executable, b));
  OK(cuStreamSynchronize(b));
  CHECK(*digits == 13241324);
}

TEST_CASE_FIXTURE(Streams, "what cannot be captured is refused and invalidates the capture") {
  const auto unsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  CUdeviceptr memory = allocate(4);
  CUevent event = new_event();
  int pageable = 0;
  OK(cuEventRecord(event, b));
  begin_capture();
  SUBCASE("waiting") { REFUSED(cuStreamSynchronize(a), unsupported, "cannot be captured"); }
  SUBCASE("waiting for the context") { REFUSED(cuCtxSynchronize(), unsupported, "cannot be captured"); }
  SUBCASE("allocating") { REFUSED(cuMemAlloc(&memory, 4), unsupported, "not permitted"); }
  SUBCASE("freeing") { REFUSED(cuMemFree(memory), unsupported, "not permitted"); }
  SUBCASE("pageable memory") {
    REFUSED(cuMemcpyHtoDAsync(memory, &pageable, 4, a), unsupported, "cannot be captured");
  }
  SUBCASE("an outside event") {
    REFUSED(cuStreamWaitEvent(a, event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "outside");
  }
  SUBCASE("a captured event") {
    OK(cuEventRecord(event, a));
    REFUSED(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT, "recorded in a capture");
  }
  CHECK(append(1, a) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CHECK(cuStreamEndCapture(a, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  OK(append(1, a));
}

TEST_CASE_FIXTURE(Streams, "a capture joins its forks and avoids the legacy stream") {
  REFUSED(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "legacy");
  begin_capture();
  order(a, b);
  OK(append(1, b));
  REFUSED(cuStreamEndCapture(a, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "not been joined");
  a = new_stream(CU_STREAM_DEFAULT);
  begin_capture();
  REFUSED(append(1, nullptr), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "legacy stream");
  CHECK(cuStreamEndCapture(a, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_CASE_FIXTURE(Streams, "only a global capture restricts other threads") {
  for (const auto mode : {CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_GLOBAL}) {
    begin_capture(mode);
    CUresult code = CUDA_SUCCESS;
    std::thread([&] {
      CUdeviceptr memory = 0;
      cuCtxSetCurrent(context);
      code = cuMemAlloc(&memory, 4);
    }).join();
    CHECK(code ==
          (mode == CU_STREAM_CAPTURE_MODE_GLOBAL ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS));
    cuStreamEndCapture(a, &graph);
  }
}

}  // namespace sim::test
