// What kiln finds on this machine, and why it does not find the rest.

#include <dlfcn.h>
#include <fmt/core.h>

#include <functional>
#include <stdexcept>

#include "cache/disk_cache.h"
#include "cli/commands.h"
#include "jit/bundles.h"
#include "jit/compiler.h"
#include "jit/nvidia_library.h"
#include "kiln/device.h"

namespace kiln::cli {
namespace {

void print_row(std::string_view label, std::string_view value) { fmt::print("{:<14}{}\n", label, value); }

void print_found(std::string_view label, const std::function<std::string()>& find) {
  try {
    print_row(label, find());
  } catch (const std::runtime_error& error) {
    print_row(label, fmt::format("missing: {}", error.what()));
  }
}

std::string open_library(const std::string& name) {
  if (dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) throw std::runtime_error(dlerror());
  return name;
}

/// One that kiln can do without, and whose file a variable may name.
void print_library(std::string_view label, const char* variable, const std::function<std::string()>& search) {
  const std::string chosen = jit::variable(variable);
  if (chosen == "none") return print_row(label, fmt::format("off: {}=none", variable));
  print_found(label, [&] { return chosen.empty() ? search() : open_library(chosen); });
}

void print_cache(const jit::Settings& settings) {
  if (settings.cache_directory.empty())
    return print_row("cache", "none: set KILN_CACHE_DIR, XDG_CACHE_HOME or HOME");
  const cache::DiskCache disk(settings.cache_directory, settings.cache_bytes);
  const std::string problem = disk.distrust();
  print_row("cache", settings.cache_directory + (problem.empty() ? "" : ", not used: " + problem));
  const std::vector<cache::DiskCache::Entry> entries = disk.entries();
  print_row("size", fmt::format("{} kernels, {} of at most {}", entries.size(),
                                jit::format_size(static_cast<double>(total_bytes(entries))),
                                jit::format_size(static_cast<double>(settings.cache_bytes))));
}

void print_devices() {
  print_row("device", describe(Device()));
  if (cuda_device_count() == 0) print_row("GPU", "missing: " + cuda_unavailable_reason());
  for (int index = 0; index < cuda_device_count(); ++index) {
    print_found("device", [&] { return describe(Device(DeviceType::cuda, index)); });
  }
}

}  // namespace

int info() {
  const jit::Settings settings = jit::settings();
  print_row("kiln", jit::release());
  print_cache(settings);
  for (const std::string& path : jit::split(jit::variable("KILN_BUNDLE"), ':')) {
    print_found("bundle", [&] {
      return fmt::format("{}, from kiln {}", path, jit::KernelBundle::read(path)->contents().release);
    });
  }
  print_devices();
  if (!settings.may_compile) print_row("compiling", "off: KILN_COMPILE=never");
  print_found("C++ compiler", [&] { return find_host_compiler(jit::host_target(), settings).description; });
  // Every NVRTC that kiln accepts knows this architecture.
  print_found("NVRTC", [&] { return find_nvrtc(jit::parse_target("sm_90"), settings).description; });
  print_library("cuBLASLt", "KILN_CUBLASLT_LIBRARY", [] {
    return jit::open_nvidia_library({"libcublasLt.so.13", "libcublasLt.so.12"}).path;
  });
  print_library("cuDNN", "KILN_CUDNN_LIBRARY",
                [] { return jit::open_nvidia_library({"libcudnn.so.9"}).path; });
  return 0;
}

}  // namespace kiln::cli
