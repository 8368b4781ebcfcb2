#pragma once

// What the readers of the file formats share.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "cache/file.h"
#include "kiln/error.h"
#include "kiln/io.h"

namespace kiln::io {

/// An array that is sound, but that no dtype of kiln's can hold.
class Unreadable : public Error {
 public:
  using Error::Error;
};

/// The bytes of a regular file, or bytes in memory.
class Input {
 public:
  explicit Input(const std::string& path);
  explicit Input(std::span<const std::byte> bytes);

  /// Bytes that were unpacked from this input. Their errors name both.
  Input part(std::string_view name, std::span<const std::byte> bytes) const;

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
  /// The same, as `Unreadable`.
  [[noreturn]] void refuse_unreadable(std::string_view problem) const;
  /// For a file that does not start as `format` does. Says what it is instead, where that can be told.
  [[noreturn]] void refuse_as_not(std::string_view format, std::string_view evidence) const;

 private:
  void require(std::uint64_t offset, std::uint64_t count) const;

  std::string name_;
  cache::File file_;
  std::span<const std::byte> memory_;
  std::uint64_t size_ = 0;
};

/// Gathers the arrays of a file, and goes on past those that are `Unreadable`.
class TensorCollector {
 public:
  explicit TensorCollector(const Input& input) : input_(input) {}

  /// Refuses a repeated name.
  void add(const std::string& name, const std::function<Tensor()>& read);
  NamedTensors take() { return std::move(tensors_); }

 private:
  const Input& input_;
  NamedTensors tensors_;
};

/// Text from a file without control characters.
std::string printable(std::string_view text);
/// Text from a file, made fit for a message: quoted, shortened and without control characters.
std::string excerpt(std::string_view text);

}  // namespace kiln::io
