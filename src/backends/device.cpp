#include "kiln/device.h"

#include <fmt/core.h>

#include <atomic>
#include <charconv>
#include <optional>
#include <ostream>

#include "backends/cuda/interface.h"
#include "backends/errors.h"
#include "jit/bundles.h"
#include "jit/compiler.h"
#include "jit/nvidia_library.h"

namespace kiln {
namespace {

/// A GPU's index, or one of these.
constexpr int cpu_code = -1;
constexpr int unset_code = -2;
std::atomic<int> default_code{unset_code};

int code_of(Device device) { return device.is_cpu() ? cpu_code : device.index(); }

Device parse_device(std::string_view name, std::string_view subject) {
  if (name == "cpu" || name == "cpu:0") return {};
  if (name == "auto") return best_device();
  if (name == "cuda") return {DeviceType::cuda};
  if (name.starts_with("cuda:")) {
    int index = -1;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + 5, end, index).ptr == end && index >= 0)
      return {DeviceType::cuda, index};
  }
  throw Error(fmt::format("{}: expected 'cpu', 'cuda', 'cuda:N' or 'auto', got '{}'", subject, name));
}

Device device_from_environment() {
  const std::string name = jit::variable("KILN_DEVICE");
  const Device device = name.empty() ? Device() : parse_device(name, "KILN_DEVICE");
  try {
    backend::device_info(device);
  } catch (const Error& error) {
    throw Error(fmt::format("KILN_DEVICE={}: {}", name, error.what()));
  }
  return device;
}

}  // namespace

Device::Device(std::string_view name) : Device(parse_device(name, "device")) {}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

Device best_device() { return cuda_unavailable_reason().empty() ? Device(DeviceType::cuda) : Device(); }

int cuda_device_count() { return backend::cuda::device_count(); }

std::string cuda_unavailable_reason() {
  if (std::string problem = backend::cuda::driver_problem(); !problem.empty()) return problem;
  try {
    const jit::Target& target = backend::cuda::device_info(0).target;
    for (const jit::KernelBundle* bundle : jit::loaded_bundles()) {
      if (bundle->serves(target)) return {};
    }
    jit::find_nvrtc(target, jit::Settings());
    jit::check_nvrtc_suits_driver();
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

std::string describe(Device device) {
  const std::string& target = backend::device_info(device).target.name;
  if (device.is_cuda()) {
    return fmt::format("{} ({}, {})", to_string(device), backend::cuda::device_name(device.index()), target);
  }
  const int threads = backend::cpu_threads();
  return fmt::format("cpu ({}, {} thread{})", target, threads, threads == 1 ? "" : "s");
}

Device default_device() {
  int code = default_code.load(std::memory_order_relaxed);
  if (code == unset_code) {
    default_code.compare_exchange_strong(code, code_of(device_from_environment()));
    code = default_code;
  }
  return code == cpu_code ? Device() : Device(DeviceType::cuda, code);
}

void set_default_device(Device device) {
  backend::device_info(device);
  default_code = code_of(device);
}

void synchronize(Device device) { backend::current_stream(device).synchronize(); }

}  // namespace kiln
