#include "distributed/nccl_library.h"

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "kiln/error.h"

namespace kiln::distributed {
namespace {

/// From the driver, which kiln has opened before there is any communicator.
template <class Function>
Function* driver_function(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(dlsym(driver, name));
}

}  // namespace

void* Nccl::require(const char* name) const {
  if (void* address = dlsym(library, name)) return address;
  throw Error(fmt::format("libnccl.so.2 lacks {}; install NCCL 2.14 or later", name));
}

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

std::string describe(ncclResult_t result) {
  return fmt::format("NCCL failed: {} ({}){}", nccl().ncclGetErrorString(result),
                     nccl().ncclGetLastError(nullptr),
                     result == ncclInvalidUsage ? "; each rank needs a GPU of its own" : "");
}

void check(ncclResult_t result) {
  if (is_error(result)) throw Error(describe(result));
}

bool uses_blocking_nccl() {
  // NCCL's own variable overrides whatever it is asked for, so kiln has to follow it.
  for (const char* name : {"NCCL_COMM_BLOCKING", "KILN_NCCL_BLOCKING"}) {
    const char* value = secure_getenv(name);
    const std::string_view text = value != nullptr ? value : "";
    if (text == "0" || text == "1") return text == "1";
    if (!text.empty()) throw Error(fmt::format("{} must be '0' or '1', got '{}'", name, text));
  }
  int version = 0;
  check(nccl().ncclGetVersion(&version));
  // The non-blocking mode of 2.26 hangs at random: https://github.com/pytorch/pytorch/issues/153960
  return version / 100 == 226;
}

void* ContextScope::current() {
  CUcontext context = nullptr;
  driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&context);
  return context;
}

ContextScope::ContextScope(void* context) noexcept
    : is_pushed_(driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent_v2")(
                     static_cast<CUcontext>(context)) == CUDA_SUCCESS) {}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (is_pushed_) driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent_v2")(&popped);
}

}  // namespace kiln::distributed
