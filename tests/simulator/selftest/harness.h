#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "simulator/control.h"

#define OK(call) REQUIRE((call) == CUDA_SUCCESS)

/// The call fails with this code, and the simulator's report has these words in it.
#define REFUSED(call, code, words)                                                      \
  do {                                                                                  \
    CHECK((call) == (code));                                                            \
    const std::string violation = kiln_sim_last_violation();                            \
    CHECK_MESSAGE(violation.find(words) != std::string::npos, "reported: ", violation); \
  } while (false)

namespace sim::test {

/// A cubin from the real NVRTC, for a source whose kernel is written `KERNEL(parameters) { ... }`.
std::string compile(const std::string& source, int architecture = 90, bool with_ptx = true);

struct Shape {
  unsigned blocks = 1;
  unsigned threads = 32;
  unsigned shared_bytes = 0;
  CUstream stream = nullptr;
};

/// A context of the test's own, since a fault ruins one.
class Gpu {
 public:
  explicit Gpu(int device = 0);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  static CUfunction load(const std::string& image);
  static CUfunction kernel(const std::string& source) { return load(compile(source)); }
  static CUdeviceptr allocate(size_t bytes);
  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
  static CUevent new_event();

  template <class T>
  static T* pinned(size_t count = 1) {
    void* memory = nullptr;
    OK(cuMemHostAlloc(&memory, count * sizeof(T), CU_MEMHOSTALLOC_DEVICEMAP));
    return static_cast<T*>(memory);
  }

  template <class T>
  static CUdeviceptr upload(const std::vector<T>& values) {
    const CUdeviceptr address = allocate(values.size() * sizeof(T));
    OK(cuMemcpyHtoD(address, values.data(), values.size() * sizeof(T)));
    return address;
  }

  template <class T>
  static std::vector<T> download(CUdeviceptr address, size_t count) {
    std::vector<T> values(count);
    OK(cuMemcpyDtoH(values.data(), address, count * sizeof(T)));
    return values;
  }

  template <class... Arguments>
  static CUresult launch(CUfunction function, Shape shape, Arguments... arguments) {
    std::vector<void*> pointers{&arguments...};
    return cuLaunchKernel(function, shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared_bytes, shape.stream,
                          pointers.data(), nullptr);
  }

  /// Launches and waits.
  template <class... Arguments>
  static CUresult run(CUfunction function, Shape shape, Arguments... arguments) {
    const CUresult launched = launch(function, shape, arguments...);
    return launched != CUDA_SUCCESS ? launched : cuCtxSynchronize();
  }

  CUcontext context = nullptr;
};

}  // namespace sim::test
