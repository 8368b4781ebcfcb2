#pragma once

// The simulated driver's controls, for tests that count what a real GPU does not tell.

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "simulator/control.h"
#include "support/testing.h"

#define KILN_TEST_QUOTED(name) #name
/// A function of the driver in use, simulated or not; null if it has none of that name.
#define FROM_DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), KILN_TEST_QUOTED(name)))

namespace kiln::test {

inline bool on_simulator() { return on_cuda() && FROM_DRIVER(kiln_sim_counters) != nullptr; }

inline bool is_turned_off(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "none";
}

/// Whether kiln ought to use this simulated library. It looks at the files and does not ask kiln, so that a
/// library which kiln fails to load fails the tests.
inline bool is_simulated_library_offered(const char* file, const char* variable) {
  Dl_info driver{};
  if (!on_simulator() || is_turned_off(variable)) return false;
  dladdr(reinterpret_cast<void*>(FROM_DRIVER(kiln_sim_counters)), &driver);
  return std::filesystem::exists(std::filesystem::path(driver.dli_fname).replace_filename(file));
}

/// What the driver counts from its construction on.
class DriverCounts {
 public:
  std::uint64_t of(std::uint64_t KilnSimCounters::*counter) const {
    return FROM_DRIVER(kiln_sim_counters)().*counter - start_.*counter;
  }

 private:
  KilnSimCounters start_ = FROM_DRIVER(kiln_sim_counters)();
};

}  // namespace kiln::test
