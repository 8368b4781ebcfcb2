#pragma once

#include <cstdint>
#include <string>

namespace kiln::jit {

enum class Platform : std::uint8_t { cpu, cuda };

/// What a kernel is compiled for.
struct Target {
  Platform platform = Platform::cpu;
  /// "x86-64-v2", "x86-64-v3", "x86-64-v4" or "generic"; "sm_90" for a cubin, "compute_120" for PTX.
  std::string name;
};

}  // namespace kiln::jit
