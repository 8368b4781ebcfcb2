#pragma once

#include <ctime>

namespace kiln::jit {

/// Seconds on a clock that never steps.
inline double seconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

}  // namespace kiln::jit
