#pragma once

// The caching allocators: one for the CPU and one for each GPU.

#include <cstdint>
#include <optional>

#include "kiln/api.h"
#include "kiln/device.h"

namespace kiln {

/// Pinned memory and memory lent through `from_blob` are not counted.
struct MemoryStats {
  /// In live tensors, after rounding up.
  std::int64_t allocated_bytes = 0;
  std::int64_t peak_allocated_bytes = 0;
  /// Held from the system or the driver: the above and the cache.
  std::int64_t reserved_bytes = 0;
  std::int64_t peak_reserved_bytes = 0;
  /// Requests so far, and the times that one had to go to the system or the driver.
  std::int64_t allocations = 0;
  std::int64_t system_allocations = 0;
};

KILN_API MemoryStats memory_stats(Device device = default_device());
/// Starts both peaks again from the present values.
KILN_API void reset_peak_memory_stats(Device device = default_device());

/// Gives the cached memory of every device back, after waiting for the work that still uses it.
KILN_API void empty_cache();

/// A ceiling on `allocated_bytes`, past which an allocation throws `OutOfMemoryError`. The cache is given
/// back rather than grown beyond it. `std::nullopt` removes the ceiling.
KILN_API void set_memory_limit(std::optional<std::int64_t> bytes, Device device = default_device());
KILN_API std::optional<std::int64_t> memory_limit(Device device = default_device());

}  // namespace kiln
