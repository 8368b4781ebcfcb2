#include "resnet50/hub.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <vector>

namespace kiln::resnet50 {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

/// Apart from the kernel cache, which may be cleared at any time.
fs::path cache_folder() {
  if (const fs::path folder = variable("XDG_CACHE_HOME"); folder.is_absolute())
    return folder / "kiln-resnet50";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".cache/kiln-resnet50";
  throw std::runtime_error("there is no folder for downloads: set HOME or XDG_CACHE_HOME");
}

[[noreturn]] void fail_on(const fs::path& path) {
  throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
}

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File open_file(const fs::path& path) {
  File file(std::fopen(path.c_str(), "ae"), std::fclose);
  if (!file) fail_on(path);
  return file;
}

void run_curl(const std::string& url, const fs::path& output) {
  // A transfer that stalls for five minutes is given up.
  std::vector<std::string> words{"curl",
                                 "--fail",
                                 "--location",
                                 "--globoff",
                                 "--progress-bar",
                                 "--proto",
                                 "=http,https",
                                 "--connect-timeout",
                                 "30",
                                 "--speed-time",
                                 "300",
                                 "--output",
                                 output,
                                 "--url",
                                 url};
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, "curl", nullptr, nullptr, arguments.data(), environ); error != 0)
    throw std::runtime_error(fmt::format("cannot start curl: {}", std::strerror(error)));
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!WIFEXITED(status)) throw std::runtime_error("curl was stopped");
  if (WEXITSTATUS(status) != 0)
    throw std::runtime_error(fmt::format("curl ended with status {}", WEXITSTATUS(status)));
}

}  // namespace

std::string hub_file(const std::string& repository, const std::string& name,
                     const std::function<void(const std::string&)>& check) {
  const fs::path path = cache_folder() / repository / name;
  if (fs::exists(path)) return path;

  fs::create_directories(path.parent_path());
  // With one download at a time the draft can have a fixed name, so an interrupted one is replaced by the
  // next.
  const fs::path lock_path = path.parent_path() / ".lock";
  const File lock = open_file(lock_path);
  if (flock(fileno(lock.get()), LOCK_EX) != 0) fail_on(lock_path);
  if (fs::exists(path)) return path;

  std::string endpoint = variable("HF_ENDPOINT", "https://huggingface.co");
  if (endpoint.ends_with('/')) endpoint.pop_back();
  const std::string url = fmt::format("{}/{}/resolve/main/{}", endpoint, repository, name);
  const fs::path draft = path.string() + ".partial";
  fmt::print(stderr, "downloading {} to {}\n", url, path.string());
  try {
    run_curl(url, draft);
    check(draft);
    if (fsync(fileno(open_file(draft).get())) != 0) fail_on(draft);
    fs::rename(draft, path);
  } catch (const std::exception& error) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw std::runtime_error(fmt::format("cannot download {}: {}", url, error.what()));
  }
  return path;
}

}  // namespace kiln::resnet50
