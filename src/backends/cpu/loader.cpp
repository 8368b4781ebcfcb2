// Kernels are loaded from memory, which works on a read-only or noexec file system, and leaves no moment at
// which checked bytes could be replaced.

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include "backends/cpu/interface.h"
#include "cache/file.h"
#include "kiln/error.h"

namespace kiln::backend::cpu {
namespace {

/// The loader takes a path that it has seen for the library that it loaded then, and descriptor numbers are
/// reused. So each path spells a new serial number in steps that lead nowhere.
std::string unique_path(int descriptor) {
  // Counting from the counter's own address keeps two copies of kiln in one process apart.
  static std::atomic<std::uint64_t> loads{reinterpret_cast<std::uintptr_t>(&loads)};
  // A debugger would read /proc/self as its own. In a namespace, /proc's number may not be getpid's.
  char process[32] = {};
  if (readlink("/proc/self", process, sizeof process - 1) < 0) {
    throw Error(fmt::format("cannot load CPU kernels without /proc ({}); mount it", cache::last_error()));
  }
  std::string path = fmt::format("/proc/{}/fd/", process);
  for (std::uint64_t serial = ++loads; serial != 0; serial >>= 1) path += (serial & 1) != 0 ? "./" : "/";
  return path + std::to_string(descriptor);
}

}  // namespace

Function load(const jit::KernelCode& code) {
  const cache::File file(memfd_create(code.symbol.c_str(), MFD_CLOEXEC));
  if (!file || !file.write_all(code.bytes)) {
    throw Error(fmt::format("cannot load the kernel {}: {}", code.symbol, cache::last_error()));
  }
  void* library = dlopen(unique_path(file.get()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (Function function = library != nullptr ? dlsym(library, code.symbol.c_str()) : nullptr) return function;
  const char* cause = dlerror();
  const char* cure = "; build the bundle on a system whose C library is no newer than this one's";
  throw Error(fmt::format("cannot load the kernel {}: {}{}", code.symbol, cause != nullptr ? cause : "",
                          code.origin == jit::Origin::bundle ? cure : ""));
}

}  // namespace kiln::backend::cpu
