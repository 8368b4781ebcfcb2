#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include "simulator/selftest/harness.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include "jit/nvidia_library.h"

namespace sim::test {
namespace {

void* nvrtc_symbol(const char* name) {
  static const auto library = [] {
    auto found = kiln::jit::open_nvidia_library({"libnvrtc.so.13", "libnvrtc.so.12"});
    // NVRTC does not look for its second half in its own folder.
    const std::string folder = found.path.substr(0, found.path.rfind('/'));
    for (const std::string& path : kiln::jit::matching_paths(folder, "libnvrtc-builtins.so.*")) {
      dlopen(path.c_str(), RTLD_LAZY);
    }
    return found;
  }();
  return library.require(name);
}

#define NVRTC(name) reinterpret_cast<decltype(&(name))>(nvrtc_symbol(#name))

}  // namespace

std::string compile(const std::string& source, int architecture, bool with_ptx) {
  const std::string text = "#define KERNEL extern \"C\" __global__ void kernel\n" + source;
  const std::string target = "-arch=sm_" + std::to_string(architecture);
  const std::vector<const char*> options{target.c_str(), "-std=c++17", "-lineinfo"};
  nvrtcProgram program = nullptr;
  NVRTC(nvrtcCreateProgram)(&program, text.c_str(), "test.cu", 0, nullptr, nullptr);
  const nvrtcResult result = NVRTC(nvrtcCompileProgram)(program, with_ptx ? 3 : 2, options.data());
  size_t size = 0;
  NVRTC(nvrtcGetProgramLogSize)(program, &size);
  std::string log(size, '\0');
  NVRTC(nvrtcGetProgramLog)(program, log.data());
  REQUIRE_MESSAGE(result == NVRTC_SUCCESS, log);
  NVRTC(nvrtcGetCUBINSize)(program, &size);
  std::string cubin(size, '\0');
  NVRTC(nvrtcGetCUBIN)(program, cubin.data());
  NVRTC(nvrtcDestroyProgram)(&program);
  return cubin;
}

Gpu::Gpu(int device) {
  kiln_sim_set_quiet(true);
  OK(cuInit(0));
#if CUDA_VERSION >= 13000
  OK(cuCtxCreate(&context, nullptr, 0, device));
#else
  OK(cuCtxCreate(&context, 0, device));
#endif
}

Gpu::~Gpu() {
  cuCtxDestroy(context);
  // These tests break rules on purpose, and some copy memory whose values do not matter.
  kiln_sim_take_hazards();
}

CUfunction Gpu::load(const std::string& image) {
  CUmodule module = nullptr;
  const CUresult loaded = cuModuleLoadData(&module, image.c_str());
  REQUIRE_MESSAGE(loaded == CUDA_SUCCESS, std::string(kiln_sim_last_violation()));
  CUfunction function = nullptr;
  OK(cuModuleGetFunction(&function, module, "kernel"));
  return function;
}

CUdeviceptr Gpu::allocate(size_t bytes) {
  CUdeviceptr address = 0;
  OK(cuMemAlloc(&address, bytes));
  return address;
}

CUstream Gpu::new_stream(unsigned flags) {
  CUstream stream = nullptr;
  OK(cuStreamCreate(&stream, flags));
  return stream;
}

CUevent Gpu::new_event() {
  CUevent event = nullptr;
  OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

}  // namespace sim::test
