#include "driver/state.h"

#include <pthread.h>

#include <cstdio>
#include <cstdlib>

namespace sim {
namespace {

/// Reads a whole number with an optional K, M or G.
size_t setting(const char* name, size_t fallback) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return fallback;
  char* end = nullptr;
  const size_t number = std::strtoull(text, &end, 10);
  const std::string_view unit = end;
  const size_t power = unit.size() == 1 ? std::string_view("KMG").find(unit) + 1 : 0;
  if (*text < '0' || *text > '9' || (!unit.empty() && power == 0)) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{} is '{}'; expected a whole number", name, text);
  }
  return number << 10 * power;
}

Machine configured_machine() {
  const Machine defaults;
  const auto number = [](const char* name, int fallback) {
    return static_cast<int>(setting(name, static_cast<size_t>(fallback)));
  };
  return {number("KILN_SIM_ARCH", defaults.architecture), number("KILN_SIM_SMS", defaults.multiprocessors),
          number("KILN_SIM_DRIVER", defaults.driver_version), number("KILN_SIM_PEERS", 1) != 0};
}

void initialize(Driver& state) {
  state.machine = configured_machine();
  state.hazard_exit_code = static_cast<int>(setting("KILN_SIM_EXIT_CODE", 0));
  const Device device{.memory_size = setting("KILN_SIM_MEMORY", size_t{16} << 30)};
  state.devices.assign(setting("KILN_SIM_DEVICES", 2), device);
  if (state.devices.empty()) answer(CUDA_ERROR_NO_DEVICE);
  pthread_atfork(nullptr, nullptr, [] { driver().forked = true; });
  state.initialized = true;
}

CUresult guarded(const char* name, const std::function<void()>& body) {
  // Another thread may have held the lock at the fork.
  if (driver().forked) return CUDA_ERROR_NOT_INITIALIZED;
  const std::lock_guard lock(driver().mutex);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Violation& violation) {
    if (*violation.what() != '\0') report(fmt::format("{}: {}", name, violation.what()));
    return violation.code;
  }
}

}  // namespace

int Machine::max_shared_bytes() const {
  if (architecture < 80) return 64 * 1024;
  if (architecture == 80) return 163 * 1024;
  return (architecture >= 90 && architecture < 120 ? 227 : 99) * 1024;
}

int Machine::max_threads_per_multiprocessor() const {
  if (architecture < 80) return 1024;
  return architecture == 80 || (architecture >= 90 && architecture < 110) ? 2048 : 1536;
}

Driver& driver() {
  static auto& state = *new Driver;
  return state;
}

void report(const std::string& text) {
  ++driver().counters.violations;
  driver().last_violation = text;
  if (!driver().quiet) std::fprintf(stderr, "CUDA simulator: %s\n", text.c_str());
}

CUresult call(const char* name, const std::function<void()>& body) {
  return guarded(name, [&] {
    if (!driver().initialized) refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    if (driver().running != nullptr)
      refuse(CUDA_ERROR_NOT_PERMITTED, "a host function may not call the driver");
    body();
  });
}

CUresult call_without_waiting(const char* name, const std::function<void()>& body) {
  const std::unique_lock lock(driver().mutex, std::try_to_lock);
  if (lock.owns_lock() || driver().forked) return call(name, body);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Violation& violation) {
    return violation.code;
  }
}

CUresult call_in_context(const char* name, const std::function<void(Context&)>& body) {
  return call(name, [&] {
    Context& context = current_context();
    check_usable(context);
    body(context);
    check_usable(context);
  });
}

Device& device_at(CUdevice ordinal) {
  if (static_cast<size_t>(ordinal) >= driver().devices.size()) {
    refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device {}", ordinal);
  }
  return driver().devices[static_cast<size_t>(ordinal)];
}

void check_usable(const Context& context) {
  if (!context.alive) refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed");
  if (context.fault != CUDA_SUCCESS) answer(context.fault);
}

}  // namespace sim

using namespace sim;

CUresult cuInit(unsigned int flags) {
  return guarded(__func__, [&] {
    if (flags != 0) refuse(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (!driver().initialized) initialize(driver());
  });
}

CUresult cuDriverGetVersion(int* version) {
  return guarded(__func__, [&] { result(version) = configured_machine().driver_version; });
}

// NVRTC asks for the driver's private compile cache. It copes with a refusal, but crashes if the name is
// missing.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) { return CUDA_ERROR_NOT_SUPPORTED; }
