#pragma once

#include <cuda.h>

#include "jit/nvidia_library.h"

namespace kiln::backend::cuda {

/// The most GPUs that kiln addresses.
inline constexpr int most_devices = 64;

// dlsym rather than cuGetProcAddress, which can return a version with other parameters than the header's.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is being declared
#define KILN_DRIVER_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.require(KILN_SYMBOL_NAME(name)))
// NOLINTEND(bugprone-macro-parentheses)

/// The functions of libcuda that kiln calls.
struct Driver {
  jit::SharedLibrary library;
  int device_count = 0;

  KILN_DRIVER_FUNCTION(cuCtxEnablePeerAccess);
  KILN_DRIVER_FUNCTION(cuCtxGetCurrent);
  KILN_DRIVER_FUNCTION(cuCtxPopCurrent);
  KILN_DRIVER_FUNCTION(cuCtxPushCurrent);
  KILN_DRIVER_FUNCTION(cuCtxSynchronize);
  KILN_DRIVER_FUNCTION(cuDeviceCanAccessPeer);
  KILN_DRIVER_FUNCTION(cuDeviceGet);
  KILN_DRIVER_FUNCTION(cuDeviceGetAttribute);
  KILN_DRIVER_FUNCTION(cuDeviceGetCount);
  KILN_DRIVER_FUNCTION(cuDeviceGetName);
  KILN_DRIVER_FUNCTION(cuDevicePrimaryCtxRetain);
  KILN_DRIVER_FUNCTION(cuEventCreate);
  KILN_DRIVER_FUNCTION(cuEventQuery);
  KILN_DRIVER_FUNCTION(cuEventRecord);
  KILN_DRIVER_FUNCTION(cuEventSynchronize);
  KILN_DRIVER_FUNCTION(cuFuncSetAttribute);
  KILN_DRIVER_FUNCTION(cuGetErrorName);
  KILN_DRIVER_FUNCTION(cuGetErrorString);
  KILN_DRIVER_FUNCTION(cuGraphDestroy);
  KILN_DRIVER_FUNCTION(cuGraphExecDestroy);
  KILN_DRIVER_FUNCTION(cuGraphInstantiateWithFlags);
  KILN_DRIVER_FUNCTION(cuGraphLaunch);
  KILN_DRIVER_FUNCTION(cuGraphUpload);
  KILN_DRIVER_FUNCTION(cuLaunchKernel);
  KILN_DRIVER_FUNCTION(cuMemAlloc);
  KILN_DRIVER_FUNCTION(cuMemFree);
  KILN_DRIVER_FUNCTION(cuMemFreeHost);
  KILN_DRIVER_FUNCTION(cuMemHostAlloc);
  KILN_DRIVER_FUNCTION(cuMemHostGetDevicePointer);
  KILN_DRIVER_FUNCTION(cuMemcpyDtoDAsync);
  KILN_DRIVER_FUNCTION(cuMemcpyDtoHAsync);
  KILN_DRIVER_FUNCTION(cuMemcpyHtoDAsync);
  KILN_DRIVER_FUNCTION(cuMemcpyPeerAsync);
  KILN_DRIVER_FUNCTION(cuMemsetD32Async);
  KILN_DRIVER_FUNCTION(cuMemsetD8Async);
  KILN_DRIVER_FUNCTION(cuModuleGetFunction);
  KILN_DRIVER_FUNCTION(cuModuleLoadData);
  KILN_DRIVER_FUNCTION(cuStreamBeginCapture);
  KILN_DRIVER_FUNCTION(cuStreamCreate);
  KILN_DRIVER_FUNCTION(cuStreamEndCapture);
  KILN_DRIVER_FUNCTION(cuStreamGetCtx);
  KILN_DRIVER_FUNCTION(cuStreamIsCapturing);
  KILN_DRIVER_FUNCTION(cuStreamQuery);
  KILN_DRIVER_FUNCTION(cuStreamSynchronize);
  KILN_DRIVER_FUNCTION(cuStreamWaitEvent);
  /// CUDA 13's header names a version that drivers before 12.8 lack. The two have the same parameters.
  decltype(&::cuEventElapsedTime) elapsed_time = reinterpret_cast<decltype(&::cuEventElapsedTime)>(
      library.find("cuEventElapsedTime_v2") != nullptr ? library.find("cuEventElapsedTime_v2")
                                                       : library.require("cuEventElapsedTime"));
};

/// Opened and initialised on first use. Throws when it offers no GPU.
const Driver& driver();

[[noreturn]] void throw_driver_error(CUresult result, const char* action);

/// `action` completes "cannot ...".
inline void check(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS) throw_driver_error(result, action);
}

/// Makes a context current, and puts the caller's back.
class ContextGuard {
 public:
  explicit ContextGuard(CUcontext context) : api(driver()) {
    CUcontext current = nullptr;
    check(api.cuCtxGetCurrent(&current), "read the current context");
    pushed_ = current != context;
    if (pushed_) check(api.cuCtxPushCurrent(context), "enter the device's context");
  }
  ~ContextGuard() {
    CUcontext popped = nullptr;
    if (pushed_) api.cuCtxPopCurrent(&popped);
  }
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;

  const Driver& api;

 private:
  bool pushed_ = false;
};

}  // namespace kiln::backend::cuda
