// Opening oneDNN.

#include "backends/cpu/onednn.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "backends/cpu/interface.h"
#include "backends/memory/allocator.h"
#include "backends/optional_library.h"

namespace kiln::backend::cpu {
namespace {

jit::SharedLibrary search() {
  for (const char* name : {"libdnnl.so.3", "libdnnl.so.2"}) {
    if (void* handle = dlopen(name, RTLD_LAZY | RTLD_LOCAL)) return {handle, name};
  }
  throw std::runtime_error("oneDNN was not found");
}

/// For generated code, and for each thread's stack and packed blocks. The pages are never touched.
bool has_spare_memory() {
  const std::size_t bytes = static_cast<std::size_t>(32 + 24 * cpu_threads()) << 20;
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start != MAP_FAILED && munmap(start, bytes) == 0;
}

}  // namespace

const jit::SharedLibrary* onednn::library() {
  static const auto* const found = new std::optional(open_optional_library("KILN_ONEDNN_LIBRARY", search));
  return found->has_value() ? &**found : nullptr;
}

bool onednn::make_room() {
  if (has_spare_memory()) return true;
  allocator().empty_cache();
  return has_spare_memory();
}

}  // namespace kiln::backend::cpu
