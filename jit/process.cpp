#include "jit/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "cache/file.h"
#include "jit/clock.h"
#include "jit/settings.h"

namespace kiln::jit {
namespace {

using cache::File;
using Ending = ProcessResult::Ending;

/// A directory that takes the source but not the object file would fail the compile.
bool has_room(const std::string& directory) {
  constexpr std::uint64_t needed = 1 << 20;
  struct statvfs status {};
  if (statvfs(directory.c_str(), &status) != 0) return false;
  errno = ENOSPC;
  return status.f_blocks == 0 || status.f_bavail * status.f_frsize >= needed;
}

std::vector<std::string> child_environment(const Workspace& workspace) {
  std::vector<std::string> entries{"TMPDIR=" + workspace.path(""), "LC_ALL=C"};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("TMPDIR=") && !text.starts_with("LC_ALL=")) entries.emplace_back(text);
  }
  return entries;
}

std::vector<char*> pointers(const std::vector<std::string>& strings) {
  std::vector<char*> result;
  result.reserve(strings.size() + 1);
  for (const std::string& text : strings) result.push_back(const_cast<char*>(text.c_str()));
  result.push_back(nullptr);
  return result;
}

pid_t spawn(const std::vector<std::string>& arguments, const Workspace& workspace) {
  const std::string input = workspace.path("input");
  const std::string log = workspace.path("log");
  const std::vector<std::string> environment = child_environment(workspace);
  const std::vector<char*> argv = pointers(arguments);
  const std::vector<char*> envp = pointers(environment);

  // The log is a file because a pipe would stay open in any child that the host forks meanwhile.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
#if __GLIBC_PREREQ(2, 34)
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
#endif

  // A compiler that inherits an ignored SIGCHLD cannot wait for its own passes. In a group of its own, they
  // can all be stopped together, and a Ctrl-C meant for the host does not reach them.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return child;
  errno = error;
  throw std::runtime_error(fmt::format("cannot start the compiler '{}': {}; set KILN_CXX to one that works",
                                       arguments[0], cache::last_error()));
}

ProcessResult wait_for(pid_t child, int timeout_seconds) {
  const double deadline = seconds_now() + timeout_seconds;
  // Without a process descriptor (before Linux 5.3), `poll` only sleeps.
  const File exit_notice(static_cast<int>(syscall(SYS_pidfd_open, child, 0)));
  int status = 0;
  while (seconds_now() < deadline) {
    const pid_t ended = waitpid(child, &status, WNOHANG);
    if (ended < 0) return {Ending::unknown, ""};
    if (ended == child && WIFSIGNALED(status)) {
      return {Ending::failure, fmt::format("killed by signal {}\n", WTERMSIG(status))};
    }
    if (ended == child && WEXITSTATUS(status) != 0) {
      return {Ending::failure, fmt::format("exit status {}\n", WEXITSTATUS(status))};
    }
    if (ended == child) return {Ending::success, ""};
    pollfd notice{exit_notice.get(), POLLIN, 0};
    poll(&notice, 1, exit_notice ? 100 : 1);
  }
  kill(-child, SIGKILL);
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {Ending::timeout, ""};
}

}  // namespace

Workspace::Workspace(std::string_view input, const std::string& last_resort) {
  std::string failures;
  for (const std::string& parent : {variable("TMPDIR"), {"/tmp"}, {"/dev/shm"}, last_resort}) {
    if (parent.empty()) continue;
    directory_ = parent + "/kiln-compile-XXXXXX";
    const bool made = has_room(parent) && mkdtemp(directory_.data()) != nullptr;
    if (made) {
      const File file(open(path("input").c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      if (file && file.write_all(input)) return;
    }
    failures += fmt::format("{}{}: {}", failures.empty() ? "" : ", ", parent, cache::last_error());
    if (made) remove();
  }
  throw std::runtime_error(
      fmt::format("the compiler has nowhere to write ({}); set TMPDIR to a writable directory, or "
                  "KILN_BUNDLE to a bundle",
                  failures));
}

Workspace::~Workspace() { remove(); }

std::string Workspace::path(std::string_view name) const { return fmt::format("{}/{}", directory_, name); }

void Workspace::remove() const {
  const File directory(open(directory_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (const std::string& name : directory.names()) unlinkat(directory.get(), name.c_str(), 0);
  rmdir(directory_.c_str());
}

ProcessResult run_process(const std::vector<std::string>& arguments, const Workspace& workspace,
                          int timeout_seconds) {
  ProcessResult result = wait_for(spawn(arguments, workspace), timeout_seconds);
  result.log.insert(0, cache::read_file(workspace.path("log")).value_or(""));
  return result;
}

}  // namespace kiln::jit
