#pragma once

// What the readers of the file formats share.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "cache/file.h"
#include "kiln/io.h"

namespace kiln::io {

/// The bytes of a regular file, or bytes in memory.
class Input {
 public:
  explicit Input(const std::string& path);
  explicit Input(std::span<const std::byte> bytes);

  std::uint64_t size() const { return size_; }
  /// Refuses a range that passes the end before it allocates.
  std::string read_text(std::uint64_t offset, std::uint64_t count) const;
  std::uint64_t read_little_endian(std::uint64_t offset, int bytes) const;
  void read(std::uint64_t offset, std::uint64_t count, void* to) const;
  /// The whole file, mapped so that writes stay private to the process. Null for bytes in memory, and on a
  /// file system that cannot map.
  std::shared_ptr<char> map() const;

  /// Throws "load: PATH: problem".
  [[noreturn]] void refuse(std::string_view problem) const;
  /// For a file that does not start as `format` does. Says what it is instead, where that can be told.
  [[noreturn]] void refuse_as_not(std::string_view format, std::string_view evidence) const;

 private:
  void require(std::uint64_t offset, std::uint64_t count) const;

  std::string name_;
  cache::File file_;
  std::span<const std::byte> memory_;
  std::uint64_t size_ = 0;
};

/// A row-major array as a header describes it.
struct StoredArray {
  DType dtype = float32;
  Dims shape;
  std::uint64_t offset = 0;
  bool big_endian = false;
};

/// Refuses a shape whose size overflows.
std::uint64_t byte_count(const Input& input, const StoredArray& array);
/// The caller has checked that the input holds that many bytes.
Tensor read_array(const Input& input, const StoredArray& array, const LoadOptions& options);

/// Text from a file without control characters.
std::string printable(std::string_view text);
/// Text from a file, made fit for a message: quoted, shortened and without control characters.
std::string excerpt(std::string_view text);

}  // namespace kiln::io
