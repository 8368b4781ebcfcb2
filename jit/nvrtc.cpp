// NVRTC, which makes each CUDA kernel a cubin.

#include <stdexcept>

#include "jit/compiler.h"
#include "jit/nvidia_library.h"
#include "jit/source.h"

#if KILN_WITH_CUDA

#include <dlfcn.h>
#include <fmt/core.h>
#include <nvrtc.h>

#include <algorithm>
#include <memory>

namespace kiln::jit {
namespace {

SharedLibrary open_library() {
  // A driver runs the code of its own major version of CUDA and of earlier ones.
  std::vector<std::string> names{"libnvrtc.so.13", "libnvrtc.so.12"};
  if (preferred_cuda_major() < 13) std::swap(names[0], names[1]);
  try {
    return open_nvidia_library(names);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("no NVRTC: {}; install the CUDA toolkit or `pip install nvidia-cuda-nvrtc{}`, set "
                    "KILN_CUDA_LIBRARY_PATH to its folder, or set KILN_BUNDLE to a bundle",
                    error.what(), preferred_cuda_major() < 13 ? "-cu12" : ""));
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is being declared
#define KILN_NVRTC_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.require(KILN_SYMBOL_NAME(name)))
// NOLINTEND(bugprone-macro-parentheses)

struct Nvrtc {
  SharedLibrary library = open_library();
  KILN_NVRTC_FUNCTION(nvrtcCompileProgram);
  KILN_NVRTC_FUNCTION(nvrtcCreateProgram);
  KILN_NVRTC_FUNCTION(nvrtcDestroyProgram);
  KILN_NVRTC_FUNCTION(nvrtcGetCUBIN);
  KILN_NVRTC_FUNCTION(nvrtcGetCUBINSize);
  KILN_NVRTC_FUNCTION(nvrtcGetErrorString);
  KILN_NVRTC_FUNCTION(nvrtcGetNumSupportedArchs);
  KILN_NVRTC_FUNCTION(nvrtcGetPTX);
  KILN_NVRTC_FUNCTION(nvrtcGetPTXSize);
  KILN_NVRTC_FUNCTION(nvrtcGetProgramLog);
  KILN_NVRTC_FUNCTION(nvrtcGetProgramLogSize);
  KILN_NVRTC_FUNCTION(nvrtcGetSupportedArchs);
  KILN_NVRTC_FUNCTION(nvrtcVersion);
  int major = 0;
  int minor = 0;
  /// Ascending.
  std::vector<int> architectures;

  Nvrtc() {
    nvrtcVersion(&major, &minor);
    int count = 0;
    nvrtcGetNumSupportedArchs(&count);
    architectures.resize(count);
    nvrtcGetSupportedArchs(architectures.data());
    // NVRTC asks the loader for this by name, which fails in a folder that the loader does not search.
    const std::string folder = library.path.substr(0, library.path.rfind('/'));
    dlopen(fmt::format("{}/libnvrtc-builtins.so.{}.{}", folder, major, minor).c_str(), RTLD_LAZY);
  }

  bool at_least(int wanted_major, int wanted_minor) const {
    return std::pair(major, minor) >= std::pair(wanted_major, wanted_minor);
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc* const instance = new Nvrtc;
  return *instance;
}

std::string choose_architecture(const Target& target) {
  const std::vector<int>& known = nvrtc().architectures;
  const int wanted = architecture_number(target);
  const auto above = std::upper_bound(known.begin(), known.end(), wanted);
  if (above == known.begin()) {
    throw std::runtime_error(
        fmt::format("NVRTC {}.{} cannot compile for '{}'; its oldest architecture is sm_{}", nvrtc().major,
                    nvrtc().minor, target.name, known.at(0)));
  }
  const int nearest = *(above - 1);
  if (nearest == wanted) return target.name;
  // A cubin runs on later minor versions of its architecture.
  const bool as_cubin = nearest / 10 == wanted / 10 && target.name.starts_with("sm_");
  return fmt::format("{}_{}", as_cubin ? "sm" : "compute", nearest);
}

template <class GetSize, class Get>
std::string read_output(nvrtcProgram program, GetSize get_size, Get get) {
  std::size_t size = 0;
  get_size(program, &size);
  std::string bytes(size, '\0');
  if (size > 0) get(program, bytes.data());
  return bytes;
}

std::string without_terminator(std::string text) {
  if (text.ends_with('\0')) text.pop_back();
  return text;
}

std::string compile(const std::vector<std::string>& options, const std::string& source,
                    const std::string& symbol) {
  const Nvrtc& api = nvrtc();
  const std::string definition = "-DKILN_KERNEL=" + symbol;
  std::vector<const char*> arguments{definition.c_str()};
  for (const std::string& option : options) arguments.push_back(option.c_str());
  if (source.find(no_contraction_line) != std::string::npos) arguments.push_back("--fmad=false");

  nvrtcProgram program = nullptr;
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program,
                                                                               api.nvrtcDestroyProgram);
  // Line information would put the working directory before a relative name, and so into bundles.
  nvrtcResult result =
      api.nvrtcCreateProgram(&program, source.c_str(), "/kiln/kernel.cu", 0, nullptr, nullptr);
  if (result == NVRTC_SUCCESS) {
    result = api.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  }
  if (result != NVRTC_SUCCESS) {
    throw_compile_error(
        fmt::format("NVRTC failed with {}", api.nvrtcGetErrorString(result)),
        without_terminator(read_output(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)), source);
  }
  std::string cubin = read_output(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
  if (!cubin.empty()) return cubin;
  return without_terminator(read_output(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX));
}

}  // namespace

void check_nvrtc_suits_driver() {
  const Nvrtc& api = nvrtc();
  if (api.major <= preferred_cuda_major()) return;
  throw std::runtime_error(
      fmt::format("NVRTC {}.{} makes code that a driver for CUDA {} cannot load; update the driver, or use "
                  "an older NVRTC "
                  "(`pip install nvidia-cuda-nvrtc-cu{}`)",
                  api.major, api.minor, preferred_cuda_major(), preferred_cuda_major()));
}

Compiler find_nvrtc(const Target& target, const Settings& settings) {
  const Nvrtc& api = nvrtc();
  std::vector<std::string> options{"--std=c++17", "--gpu-architecture=" + choose_architecture(target)};
  // NVRTC's own cache would repeat kiln's, and starts the driver to do so.
  if (api.at_least(12, 9)) options.emplace_back("--no-cache");
  // Leaves out textures and the device runtime, whose declarations take a third of a small compile.
  if (api.at_least(12, 4)) options.emplace_back("--minimal");
  if (settings.line_info) options.emplace_back("-lineinfo");
  return {.description = fmt::format("NVRTC {}.{} ({})", api.major, api.minor, api.library.path),
          .identity = fmt::format("{}.{} {}", api.major, api.minor, file_identity(api.library.path)),
          .options = options,
          .compile = [options](const std::string& source, const std::string& symbol) {
            return compile(options, source, symbol);
          }};
}

}  // namespace kiln::jit

#else

void kiln::jit::check_nvrtc_suits_driver() {}

kiln::jit::Compiler kiln::jit::find_nvrtc(const Target& /*target*/, const Settings& /*settings*/) {
  throw std::runtime_error(
      "no NVRTC: this kiln was built without CUDA; install cuda.h and nvrtc.h and build it again");
}

#endif
