#include "io/input.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

namespace kiln::io {

static_assert(std::endian::native == std::endian::little,
              "the readers and writers assume a little-endian host");

Input::Input(const std::string& path) : name_(path) {
  if (path.find('\0') != std::string::npos)
    throw Error("load: the path " + excerpt(path) + " has a NUL in it");
  struct stat status {};
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  file_ = cache::File(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file_ || ::fstat(file_.get(), &status) != 0) {
    refuse(cache::last_error());
  }
  if (!S_ISREG(status.st_mode)) refuse("not a regular file");
  size_ = status.st_size;
}

Input::Input(std::span<const std::byte> bytes)
    : name_("bytes in memory"), memory_(bytes), size_(bytes.size()) {}

Input Input::part(std::string_view name, std::span<const std::byte> bytes) const {
  Input result(bytes);
  result.name_ = fmt::format("{}: {}", name_, name);
  return result;
}

void Input::require(std::uint64_t offset, std::uint64_t count) const {
  if (offset <= size_ && count <= size_ - offset) return;
  refuse(fmt::format("truncated: {} bytes are needed at offset {}, but there are {} in all", count, offset,
                     size_));
}

void Input::read(std::uint64_t offset, std::uint64_t count, void* to) const {
  require(offset, count);
  if (!file_) {
    if (count > 0) std::memcpy(to, memory_.data() + offset, count);
    return;
  }
  // Not mapped: a file that shrinks under a mapping kills the process.
  for (std::uint64_t done = 0; done < count;) {
    const auto got =
        ::pread(file_.get(), static_cast<char*>(to) + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) refuse("the file shrank while it was being read");
    if (got < 0 && errno != EINTR) refuse(cache::last_error());
    if (got > 0) done += got;
  }
}

std::string Input::read_text(std::uint64_t offset, std::uint64_t count) const {
  require(offset, count);
  std::string text(count, '\0');
  read(offset, count, text.data());
  return text;
}

std::uint64_t Input::read_little_endian(std::uint64_t offset, int bytes) const {
  std::uint64_t value = 0;
  read(offset, bytes, &value);
  return value;
}

std::shared_ptr<char> Input::map() const {
  if (!file_) return nullptr;
  void* start = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file_.get(), 0);
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<char*>(start), [size = size_](char* bytes) { ::munmap(bytes, size); }};
}

void Input::refuse(std::string_view problem) const {
  throw Error(fmt::format("load: {}: {}", name_, problem));
}

void Input::refuse_unreadable(std::string_view problem) const {
  throw Unreadable(fmt::format("load: {}: {}", name_, problem));
}

void Input::refuse_as_not(std::string_view format, std::string_view evidence) const {
  const std::string start = read_text(0, std::min<std::uint64_t>(size_, 32));
  const bool has_json = start.size() > 8 && start[8] == '{';
  if (start.empty()) {
    evidence = "it is empty";
  } else if (start.starts_with("PK\3\4")) {
    evidence =
        "it is a zip archive, which load_npz reads if numpy.savez wrote it; if torch.save did, convert it to "
        "safetensors in Python";
  } else if (!has_json && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    evidence = "it is a pickle, which can run code and is never read; convert it to safetensors in Python";
  } else if (start.starts_with("version https://git-lfs")) {
    evidence = "it is a Git LFS pointer; fetch the real file with 'git lfs pull'";
  } else if (start.starts_with("\x93NUMPY") && format != ".npy") {
    evidence = "it is a .npy file";
  }
  refuse(fmt::format("not a {} file: {}", format, evidence));
}

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char byte : text) {
    result +=
        byte >= ' ' && byte <= '~' ? std::string(1, static_cast<char>(byte)) : fmt::format("\\x{:02x}", byte);
  }
  return result;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 120;
  return "'" + printable(text.substr(0, longest)) + (text.size() > longest ? "...'" : "'");
}

}  // namespace kiln::io
