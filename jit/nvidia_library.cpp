#include "jit/nvidia_library.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <stdexcept>

#include "jit/settings.h"

#if KILN_WITH_CUDA
#include <cuda.h>
#else
#define CUDA_VERSION 13000
#endif

namespace kiln::jit {
namespace {

std::atomic<int> cuda_major{CUDA_VERSION / 1000};

void add_matches(std::vector<std::string>& folders, const std::string& root, const std::string& pattern) {
  if (!root.starts_with('/')) return;
  for (std::string& path : matching_paths(root, pattern)) folders.push_back(std::move(path));
}

std::vector<std::string> usual_folders() {
  std::vector<std::string> folders;
  for (const std::string& toolkit : {variable("CUDA_HOME"), variable("CUDA_PATH")}) {
    add_matches(folders, toolkit, "lib{64,}");
  }
  // The second pattern is for CUDA 12's wheels, which have a folder for each library.
  add_matches(folders, KILN_CUDA_INCLUDE_DIR, "{../lib64,../lib,../../../nvidia/*/lib}");
  add_matches(folders, "/", "{usr/local/cuda,usr/local/cuda-*,opt/cuda}/lib64");

  std::vector<std::string> prefixes{variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")};
  for (const std::string& folder : split(variable("PATH"), ':')) {
    if (folder.ends_with("/bin")) prefixes.push_back(folder.substr(0, folder.size() - 4));
  }
  prefixes.insert(prefixes.end(), {variable("HOME") + "/.local", "/usr/local", "/usr"});
  for (const std::string& prefix : prefixes) {
    add_matches(folders, prefix, "lib/python3*/{site,dist}-packages/nvidia/*/lib");
  }
  add_matches(folders, variable("CONDA_PREFIX"), "lib");
  return folders;
}

SharedLibrary try_open(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0) return {};
  return {handle, map->l_name};
}

}  // namespace

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle, symbol); }

void* SharedLibrary::require(const char* symbol) const {
  if (void* address = find(symbol)) return address;
  throw std::runtime_error(fmt::format("{} lacks {}; install a newer version", path, symbol));
}

SharedLibrary open_nvidia_library(const std::vector<std::string>& names) {
  const std::string chosen = variable("KILN_CUDA_LIBRARY_PATH");
  std::string failures;
  for (const std::string& name : names) {
    if (chosen.empty()) {
      if (SharedLibrary library = try_open(name); library.handle != nullptr) return library;
    }
    for (const std::string& folder : chosen.empty() ? usual_folders() : split(chosen, ':')) {
      const std::string path = fmt::format("{}/{}", folder, name);
      if (access(path.c_str(), F_OK) != 0) continue;
      if (SharedLibrary library = try_open(path); library.handle != nullptr) return library;
      const char* cause = dlerror();
      failures += fmt::format(" ({})", cause != nullptr ? cause : path);
    }
  }
  const std::string places = chosen.empty()
                                 ? "on the loader's path, in a CUDA toolkit or in pip's nvidia/ folders"
                                 : fmt::format("in KILN_CUDA_LIBRARY_PATH, which is '{}'", chosen);
  throw std::runtime_error(fmt::format("{} was not found {}{}", names.front(), places, failures));
}

std::vector<std::string> matching_paths(const std::string& folder, const std::string& pattern) {
  std::string escaped;
  for (const char letter : folder) {
    if (std::string_view("\\*?[]{},").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  if (!escaped.ends_with('/')) escaped += '/';
  glob_t matches{};
  std::vector<std::string> paths;
  if (glob((escaped + pattern).c_str(), GLOB_BRACE, nullptr, &matches) == 0) {
    paths.assign(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  }
  globfree(&matches);
  return paths;
}

int preferred_cuda_major() { return cuda_major; }

void set_preferred_cuda_major(int major) { cuda_major = major; }

}  // namespace kiln::jit
