#pragma once

// Running a compiler from inside someone else's process.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::jit {

/// A private directory for one compile, removed with its files.
class Workspace {
 public:
  /// Made in the first of TMPDIR, /tmp, /dev/shm and `last_resort` that can take `input`.
  Workspace(std::string_view input, const std::string& last_resort);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  std::string path(std::string_view name) const;

 private:
  void remove() const;

  std::string directory_;
};

struct ProcessResult {
  /// `unknown` where the host reaps or ignores its children: judge by what the program wrote.
  enum class Ending : std::uint8_t { success, failure, unknown, timeout };

  Ending ending = Ending::unknown;
  /// Its stdout and stderr, and the signal that killed it, if one did.
  std::string log;
};

/// Runs `arguments[0]`, with no shell, on the workspace's input. Throws if it cannot be started.
ProcessResult run_process(const std::vector<std::string>& arguments, const Workspace& workspace,
                          int timeout_seconds);

}  // namespace kiln::jit
