#pragma once

// The two compilers behind one face. Everything here throws `std::runtime_error`, with the cure.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "jit/settings.h"
#include "jit/target.h"

namespace kiln::jit {

/// A compiler that was found, set up for one target. Finding it starts no process.
struct Compiler {
  /// For people: its path, and its version where that is known without running it.
  std::string description;
  /// Changes when the compiler is replaced.
  std::string identity;
  std::vector<std::string> options;
  /// Machine code for `source`, with `KILN_KERNEL` standing for `symbol`.
  std::function<std::string(const std::string& source, const std::string& symbol)> compile;
};

Compiler find_host_compiler(const Target& target, const Settings& settings);
/// For a GPU newer than NVRTC, the code is PTX for the newest architecture that it knows.
Compiler find_nvrtc(const Target& target, const Settings& settings);

inline Compiler find_compiler(const Target& target, const Settings& settings) {
  return target.platform == Platform::cpu ? find_host_compiler(target, settings)
                                          : find_nvrtc(target, settings);
}

/// A file's path, size and time of change.
std::string file_identity(const std::string& path);

/// Reports a failed compile with the log and the numbered source.
[[noreturn]] void throw_compile_error(std::string_view summary, std::string_view log,
                                      std::string_view source);

}  // namespace kiln::jit
