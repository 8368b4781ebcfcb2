#include "backends/cuda/cudnn_library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

#include "backends/errors.h"
#include "backends/optional_library.h"
#include "jit/settings.h"

namespace kiln::backend::cuda::cudnn {
namespace {

std::string last_failure() {
  char text[512] = {};
  api()->cudnnGetLastErrorString(text, sizeof text - 1);
  return text;
}

bool load_file(const std::string& path) { return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr; }

void load_cublaslt(const std::string& folder, std::size_t generation) {
  const std::string name = fmt::format("libcublasLt.so.{}", generation);
  if (const std::string chosen = jit::variable("KILN_CUBLASLT_LIBRARY");
      !chosen.empty() && chosen != "none") {
    load_file(chosen);
  }
  if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) return;
  try {
    jit::open_nvidia_library({name});
  } catch (const std::runtime_error& error) {
    // Where cuDNN itself would look: beside it, and in pip's other folders.
    for (const std::string& path :
         jit::matching_paths(folder, "{.,../../cublas/lib,../../cu13/lib}/" + name)) {
      if (load_file(path)) return;
    }
    throw std::runtime_error(fmt::format("cuDNN needs cuBLASLt, but {}", error.what()));
  }
}

/// cuDNN opens its own parts and cuBLASLt by name when it first needs them, and aborts the process if one is
/// missing. Once they are loaded, those names find them wherever they lie.
void load_what_it_needs(const jit::SharedLibrary& library) {
  void* const version_function = library.require("cudnnGetCudartVersion");
  Dl_info file{};
  dladdr(version_function, &file);
  const std::string folder = std::filesystem::path(file.dli_fname).parent_path();
  for (const char* part : {"graph", "heuristic", "engines_precompiled", "engines_runtime_compiled"}) {
    if (!load_file(fmt::format("{}/libcudnn_{}.so.9", folder, part))) {
      throw std::runtime_error(
          fmt::format("a part of cuDNN cannot be loaded ({}); install it again", dlerror()));
    }
  }
  // Later releases have more engines.
  for (const std::string& path : jit::matching_paths(folder, "libcudnn_engines_*.so.9")) {
    if (!load_file(path))
      throw std::runtime_error(fmt::format("a part of cuDNN cannot be loaded ({})", dlerror()));
  }
  load_cublaslt(folder, reinterpret_cast<decltype(&cudnnGetCudartVersion)>(version_function)() / 1000);
}

jit::SharedLibrary search_whole_cudnn() {
  jit::SharedLibrary library = jit::open_nvidia_library({"libcudnn.so.9"});
  load_what_it_needs(library);
  return library;
}

}  // namespace

const Api* api() {
  static const Api* const functions = with_kiln_errors([]() -> const Api* {
    const auto library = open_optional_library("KILN_CUDNN_LIBRARY", search_whole_cudnn);
    // One that was found is passed over if it is incomplete, but one that was named is an error.
    if (library && !jit::variable("KILN_CUDNN_LIBRARY").empty()) load_what_it_needs(*library);
    return library ? new Api{*library} : nullptr;
  });
  return functions;
}

Refusal::Refusal(cudnnStatus_t failure)
    : Error(fmt::format("conv2d: cuDNN failed with status {} ({}); KILN_CUDNN_LIBRARY=none does without it",
                        static_cast<int>(failure), last_failure())),
      status(failure) {}

std::vector<Descriptor> Descriptor::read_descriptors(Name name, cudnnBackendDescriptorType_t kind,
                                                     std::int64_t most) const {
  // The library fills in descriptors that the caller has made.
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (std::ssize(handles) < most) handles.push_back(found.emplace_back(kind).get());
  const std::int64_t count =
      most == 0 ? 0 : read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(handles.data()));
  while (std::ssize(found) > count) found.pop_back();
  return found;
}

}  // namespace kiln::backend::cuda::cudnn
