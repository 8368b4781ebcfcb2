#pragma once

// The simulated driver's controls, for tests that count what a real GPU does not tell.

#include <dlfcn.h>

#include "simulator/control.h"
#include "support/testing.h"

#define KILN_TEST_QUOTED(name) #name
/// A function of the driver in use, simulated or not; null if it has none of that name.
#define FROM_DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), KILN_TEST_QUOTED(name)))

namespace kiln::test {

inline bool on_simulator() { return on_cuda() && FROM_DRIVER(kiln_sim_counters) != nullptr; }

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
