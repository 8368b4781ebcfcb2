#include "cache/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace kiln::cache {

File::~File() {
  const int cause = errno;
  if (descriptor_ >= 0) close(descriptor_);
  errno = cause;
}

std::optional<std::string> File::read_all() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) return std::nullopt;
  std::string bytes(S_ISREG(status.st_mode) ? status.st_size + 1 : 0, '\0');
  std::size_t filled = 0;
  while (true) {
    if (filled == bytes.size()) bytes.resize(2 * filled + 4096);
    const ssize_t count = read(descriptor_, bytes.data() + filled, bytes.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) filled += count;
  }
  bytes.resize(filled);
  return bytes;
}

bool File::write_all(std::string_view bytes) const {
  rlimit limit{};
  struct stat status {};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
      fstat(descriptor_, &status) == 0 && status.st_size + bytes.size() > limit.rlim_cur) {
    errno = EFBIG;
    return false;
  }
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

std::vector<std::string> File::names() const {
  std::vector<std::string> names;
  const int copy = openat(descriptor_, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (copy < 0) return names;
  DIR* directory = fdopendir(copy);
  if (directory == nullptr) {
    close(copy);
    return names;
  }
  while (const dirent* item = readdir(directory)) {
    const std::string_view name = item->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  closedir(directory);
  return names;
}

FileLock::FileLock(const File& file) : descriptor_(file.get()) {
  for (int attempt = 0; attempt < 3000; ++attempt) {
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    usleep(1000);
  }
}

// Closing would not be enough: a child forked meanwhile shares the lock.
FileLock::~FileLock() { flock(descriptor_, LOCK_UN); }

std::optional<std::string> read_file(const std::string& path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  // A device such as /dev/zero has no end.
  errno = ENODEV;
  return S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode) ? std::nullopt : file.read_all();
}

bool publish_file(int directory, const std::string& name, std::string_view bytes, unsigned mode) {
  // Containers that share a volume can have the same thread ids, so the clock is part of the name.
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const std::string temporary = fmt::format("{}.{}-{}.tmp", name, gettid(), now.tv_nsec);
  const File file(openat(directory, temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) return false;
  if (file.write_all(bytes) && renameat(directory, temporary.c_str(), directory, name.c_str()) == 0) {
    return true;
  }
  const int cause = errno;
  unlinkat(directory, temporary.c_str(), 0);
  errno = cause;
  return false;
}

bool replace_file(const std::string& path, std::string_view bytes) {
  struct stat status {};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    const File stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return stream && stream.write_all(bytes);
  }
  return publish_file(AT_FDCWD, real_path(path), bytes, exists ? status.st_mode & 0777 : 0666);
}

std::string real_path(const std::string& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) != nullptr ? resolved : path;
}

std::string last_error() {
  const int cause = errno;
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  return strerror_l(cause, plain);
}

}  // namespace kiln::cache
