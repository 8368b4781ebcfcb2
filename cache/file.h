#pragma once

// POSIX files. These functions report failure by their result and leave the cause in `errno`.

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln::cache {

/// Owns a file descriptor, or the -1 of a call that failed.
class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  explicit operator bool() const { return descriptor_ >= 0; }
  int get() const { return descriptor_; }

  /// From the present position to the end.
  std::optional<std::string> read_all() const;
  /// Fails, where a plain write would raise SIGXFSZ, when the process may not make so large a file.
  bool write_all(std::string_view bytes) const;
  /// The names in a directory.
  std::vector<std::string> names() const;

 private:
  int descriptor_;
};

/// Keeps other processes and threads that also take it away from a file. It gives up after a few seconds,
/// since the holder may have been stopped and some file systems have no locks.
class FileLock {
 public:
  explicit FileLock(const File& file);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  int descriptor_;
};

std::optional<std::string> read_file(const std::string& path);

/// Writes `name` in a directory under a temporary name and publishes it by one rename.
bool publish_file(int directory, const std::string& name, std::string_view bytes, unsigned mode);

/// The same for a path that the user named. A link is followed, and a pipe or a device is written, not
/// replaced.
bool replace_file(const std::string& path, std::string_view bytes);

/// Absolute and with no link in it; unchanged if it does not exist.
std::string real_path(const std::string& path);

/// The words for `errno`, in no locale.
std::string last_error();

}  // namespace kiln::cache
