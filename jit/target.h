#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::jit {

enum class Platform : std::uint8_t { cpu, cuda };

/// What a kernel is compiled for.
struct Target {
  Platform platform = Platform::cpu;
  /// "x86-64-v2", "x86-64-v3", "x86-64-v4" or "generic"; "sm_90" for a cubin, "compute_120" for PTX.
  std::string name;
};

/// Throws `std::runtime_error` for a name that is none of the above.
Target parse_target(std::string_view name);

/// The highest level that this machine's CPU runs.
const Target& host_target();

/// Whether code compiled for `code` runs on a machine whose own target is `machine`.
bool runs_on(const Target& code, const Target& machine);

/// 90 for "sm_90" and "compute_90"; 3 for "x86-64-v3"; 0 for "generic".
int architecture_number(const Target& target);

}  // namespace kiln::jit
