#include "io/output.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "core/tensor_impl.h"
#include "io/input.h"
#include "kiln/error.h"

namespace kiln::io {
namespace {

/// With its closing slash; empty for a bare name.
std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

/// Unlike realpath, this follows a link whose target does not exist yet.
std::string follow_links(std::string path) {
  constexpr int most_links = 40;
  for (int link = 0; link < most_links; ++link) {
    std::string next(PATH_MAX, '\0');
    const auto length = ::readlink(path.c_str(), next.data(), next.size());
    if (length <= 0) break;
    next.resize(length);
    if (next[0] != '/') next.insert(0, folder_of(path));
    path = std::move(next);
  }
  return path;
}

}  // namespace

void refuse_to_save(std::string_view path, std::string_view problem) {
  throw Error(fmt::format("save: {}: {}", path, problem));
}

Output::Output(const std::string& path) : path_(path), target_(follow_links(path)) {
  if (path.find('\0') != std::string::npos) refuse_to_save(excerpt(path), "the path has a NUL in it");
  struct stat old {};
  const bool replaces = ::stat(path.c_str(), &old) == 0;
  check(replaces || errno == ENOENT);
  if (replaces && !S_ISREG(old.st_mode)) refuse_to_save(path, "not a regular file");
  // A rename would replace a file that its owner has write-protected.
  check(!replaces || ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);

  static std::atomic<unsigned> serial = 0;
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
  while (!file_) {
    temporary_ = fmt::format("{}.kiln-save-{}-{}", folder_of(target_), ::getpid(), serial++);
    file_ = cache::File(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    check(file_ || errno == EEXIST);
  }
  // Undoes the umask. A file system without modes may refuse, which does no harm.
  if (replaces) ::fchmod(file_.get(), mode);
}

Output::~Output() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void Output::check(bool succeeded) const {
  if (!succeeded) refuse_to_save(path_, cache::last_error());
}

void Output::write(std::string_view bytes) { check(file_.write_all(bytes)); }

void Output::write_little_endian(std::uint64_t value, int bytes) {
  write({reinterpret_cast<const char*>(&value), static_cast<std::size_t>(bytes)});
}

void Output::write_elements(const Tensor& tensor) {
  const Tensor host = tensor.detach().contiguous().cpu();
  write({impl(host).data(), static_cast<std::size_t>(host.numel() * host.element_size())});
}

void Output::commit() {
  // Without the fsync, a power cut after the rename could leave the new name on an empty file.
  check(::fsync(file_.get()) == 0);
  check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
}

}  // namespace kiln::io
