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

#include "kiln/creation.h"
#include "kiln/error.h"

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

void Input::refuse_as_not(std::string_view format, std::string_view evidence) const {
  const std::string start = read_text(0, std::min<std::uint64_t>(size_, 32));
  const bool has_json = start.size() > 8 && start[8] == '{';
  if (start.empty()) {
    evidence = "it is empty";
  } else if (start.starts_with("PK\3\4")) {
    evidence =
        "it is a zip archive, such as torch.save and numpy.savez write; convert it to safetensors in Python";
  } else if (!has_json && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    evidence = "it is a pickle, which can run code and is never read; convert it to safetensors in Python";
  } else if (start.starts_with("version https://git-lfs")) {
    evidence = "it is a Git LFS pointer; fetch the real file with 'git lfs pull'";
  } else if (start.starts_with("\x93NUMPY") && format != ".npy") {
    evidence = "it is a .npy file";
  }
  refuse(fmt::format("not a {} file: {}", format, evidence));
}

std::uint64_t byte_count(const Input& input, const StoredArray& array) {
  std::int64_t bytes = element_size(array.dtype);
  bool is_empty = false;
  for (const std::int64_t size : array.shape) {
    is_empty = is_empty || size == 0;
    // An empty tensor's strides must fit too.
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      input.refuse(fmt::format("the size of shape {} overflows", to_string(array.shape)));
    }
  }
  return is_empty ? 0 : bytes;
}

Tensor read_array(const Input& input, const StoredArray& array, const LoadOptions& options) {
  const Tensor host = empty(array.shape, {.dtype = array.dtype, .device = Device()});
  const std::span bytes(static_cast<std::uint8_t*>(host.data_ptr()), byte_count(input, array));
  input.read(array.offset, bytes.size(), bytes.data());
  if (array.big_endian) {
    const int size = element_size(array.dtype);
    for (auto element = bytes.begin(); element != bytes.end(); element += size)
      std::reverse(element, element + size);
  }
  if (array.dtype == bool_) {
    // Kernels rely on a bool being 0 or 1.
    for (std::uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  return host.to(options.device ? *options.device : default_device());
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
