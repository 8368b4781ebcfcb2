#pragma once

#include <functional>

#include "ptx/program.h"

namespace sim {

/// A range of addresses and the host memory behind it.
struct Region {
  uint64_t base = 0;
  size_t size = 0;
  std::byte* host = nullptr;
  bool writable = true;
  /// For each byte, whether anything has written it. Null where that is not followed.
  uint8_t* written = nullptr;

  bool holds(uint64_t address, size_t bytes) const { return bytes <= size && address - base <= size - bytes; }
};

struct Launch {
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t dynamic_shared_bytes;
  std::vector<std::byte> parameters;
};

/// The global memory of a running kernel.
struct GlobalMemory {
  /// The allocation that holds a range. Throws where there is none that the kernel may use.
  std::function<Region(uint64_t address, size_t bytes)> find;
  bool count_sectors = false;
  uint64_t sectors_read = 0;
  uint64_t sectors_written = 0;
  uint64_t atomics = 0;
  /// The launch's first race, or read of unwritten memory. Neither stops the kernel.
  std::string hazard;
};

/// Runs every thread of a launch. Throws a Violation that names the kernel, the block and the line.
void execute(const Program& program, const Launch& launch, GlobalMemory& memory);

}  // namespace sim
