#pragma once

// The KILN_* variables that govern compiling. A bad value throws `std::runtime_error`, which names it.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::jit {

struct Settings {
  /// Empty when there is no home directory to put it in.
  std::string cache_directory;
  std::int64_t cache_bytes = 0;
  bool may_compile = true;
  int compile_timeout_seconds = 0;
  /// Empty for the usual names.
  std::string host_compiler;
  bool line_info = false;
  bool log = false;
};

Settings settings();

/// `KILN_COMPILE_JOBS`: how many of a schedule's kernels compile at once; 0 if it is not set.
int compile_jobs();

/// What `set_variable` was last given, else the environment's value, else nothing.
std::string variable(const char* name);
/// Overrides a variable for kiln alone; the environment is not changed.
void set_variable(const char* name, std::string value);

/// Reads "4096", "200K", "500M" or "1G".
std::optional<std::int64_t> parse_size(std::string_view text);
/// "512 B", "1.5 MiB".
std::string format_size(double bytes);
/// The parts that are not empty.
std::vector<std::string> split(std::string_view list, char separator);

}  // namespace kiln::jit
