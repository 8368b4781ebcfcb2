#include "backends/cuda/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>

#include "backends/cuda/interface.h"
#include "kiln/error.h"

namespace kiln::backend::cuda {
namespace {

struct Connection {
  const Driver* driver = nullptr;
  std::string problem;
};

/// Written only in a new child, which has one thread.
bool forked = false;

std::string explain_failed_start(CUresult result) {
  switch (result) {
    case CUDA_ERROR_STUB_LIBRARY:
      return "libcuda.so.1 is the toolkit's stub; install the NVIDIA driver, and keep stubs/ off "
             "LD_LIBRARY_PATH";
    case CUDA_ERROR_NO_DEVICE:
      return "the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    default:
      return fmt::format("the NVIDIA driver does not start (error {}); check nvidia-smi",
                         static_cast<int>(result));
  }
}

const Driver* open_driver() {
  const jit::SharedLibrary library{dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL), "libcuda.so.1"};
  if (library.handle == nullptr) {
    throw Error(
        "no NVIDIA driver: libcuda.so.1 was not found; install the driver, or give the container a GPU");
  }
  const CUresult started = reinterpret_cast<decltype(&cuInit)>(library.require("cuInit"))(0);
  if (started != CUDA_SUCCESS) throw Error(explain_failed_start(started));

  int version = 0;
  reinterpret_cast<decltype(&cuDriverGetVersion)>(library.require("cuDriverGetVersion"))(&version);
  if (version < 12000) {
    throw Error(fmt::format("the NVIDIA driver is for CUDA {}.{}; install one for CUDA 12 or later",
                            version / 1000, version % 1000 / 10));
  }
  Driver api{library};
  api.cuDeviceGetCount(&api.device_count);
  if (api.device_count <= 0) throw Error(explain_failed_start(CUDA_ERROR_NO_DEVICE));
  api.device_count = std::min(api.device_count, most_devices);
  jit::set_preferred_cuda_major(version / 1000);
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return new Driver(api);
}

const Connection& connection() {
  static const Connection* const instance = [] {
    try {
      return new Connection{open_driver(), ""};
    } catch (const std::runtime_error& error) {
      return new Connection{nullptr, error.what()};
    }
  }();
  return *instance;
}

std::string_view cure_for(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_ASSERT:
      return "; an earlier kernel failed, and the process must be restarted. To find it, run with "
             "KILN_LINEINFO=1 "
             "under compute-sanitizer";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      return "; the NVRTC that compiled it may be newer than the driver. Update the driver, or use an older "
             "NVRTC";
    default:
      return "";
  }
}

}  // namespace

std::string driver_problem() {
  if (forked)
    return "CUDA cannot be used in a child forked after it started; fork first, or exec a new program";
  return connection().problem;
}

int device_count() { return driver_problem().empty() ? driver().device_count : 0; }

const Driver& driver() {
  const Driver* api = connection().driver;
  if (api == nullptr || forked) throw Error("cuda: " + driver_problem());
  return *api;
}

void throw_driver_error(CUresult result, const char* action) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName(result, &name);
  driver().cuGetErrorString(result, &meaning);
  const std::string message =
      fmt::format("cuda: cannot {}: {} ({}){}", action, meaning != nullptr ? meaning : "an unknown error",
                  name != nullptr ? name : std::to_string(result), cure_for(result));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemoryError(message);
  throw Error(message);
}

}  // namespace kiln::backend::cuda
