#include "backends/optional_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "jit/log.h"
#include "jit/settings.h"
#include "kiln/error.h"

namespace kiln::backend {

std::optional<jit::SharedLibrary> open_optional_library(const char* variable,
                                                        jit::SharedLibrary (*search)()) {
  const std::string path = jit::variable(variable);
  if (path == "none") return std::nullopt;
  if (path.empty()) {
    try {
      return search();
    } catch (const std::runtime_error& error) {
      if (jit::logs("vendor")) fmt::print(stderr, "kiln: no library for {}: {}\n", variable, error.what());
      return std::nullopt;
    }
  }
  if (void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return jit::SharedLibrary{handle, path};
  throw Error(fmt::format("{} must be a shared library or 'none', got '{}' ({})", variable, path, dlerror()));
}

}  // namespace kiln::backend
