#pragma once

#include "cuda/simulation.h"

namespace kiln::test {

/// What some work asks of the simulated GPU.
struct Traffic {
  explicit Traffic(const std::function<void()>& work) {
    synchronize();
    FROM_DRIVER(kiln_sim_count_sectors)(true);
    const DriverCounts counts;
    work();
    synchronize();
    FROM_DRIVER(kiln_sim_count_sectors)(false);
    read = 32 * static_cast<double>(counts.of(&KilnSimCounters::sectors_read));
    written = 32 * static_cast<double>(counts.of(&KilnSimCounters::sectors_written));
    atomics = counts.of(&KilnSimCounters::atomics);
    launches = counts.of(&KilnSimCounters::launches);
    launches_with_stack = counts.of(&KilnSimCounters::launches_with_stack);
  }

  /// In bytes.
  double read;
  double written;
  std::uint64_t atomics;
  std::uint64_t launches;
  std::uint64_t launches_with_stack;
};

inline double bytes_of(const Tensor& tensor) {
  return static_cast<double>(tensor.numel() * element_size(tensor.dtype()));
}

}  // namespace kiln::test
