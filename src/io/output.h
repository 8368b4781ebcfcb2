#pragma once

#include <string>
#include <string_view>

#include "cache/file.h"
#include "kiln/tensor.h"

namespace kiln::io {

/// A file that appears at its path whole, on `commit`, or not at all.
class Output {
 public:
  explicit Output(const std::string& path);
  ~Output();
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  void write(std::string_view bytes);
  void write_little_endian(std::uint64_t value, int bytes);
  /// In row-major order, from any device.
  void write_elements(const Tensor& tensor);
  void commit();

 private:
  void check(bool succeeded) const;

  std::string path_;
  /// The path after symbolic links, so that a link is written through and not replaced.
  std::string target_;
  std::string temporary_;
  cache::File file_;
};

/// Throws "save: PATH: problem".
[[noreturn]] void refuse_to_save(std::string_view path, std::string_view problem);

}  // namespace kiln::io
