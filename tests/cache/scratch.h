#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>

namespace kiln::test {

/// A private directory that is removed with its contents.
struct Scratch {
  Scratch() {
    if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "kiln-test-XXXXXX";
};

/// Starts `work` in a child process, which exits with 0 if it returns true.
inline pid_t start_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child != 0) return child;
  try {
    _exit(work() ? 0 : 1);
  } catch (const std::exception&) {
    _exit(2);
  }
}

inline bool child_succeeded(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace kiln::test
