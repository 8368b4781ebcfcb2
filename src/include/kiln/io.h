#pragma once

// Tensors in .npy and .safetensors files. Loading runs no code from the file, and allocates no more for the
// tensors than the file holds.

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// Tensors by name, in the order of their names: `for (const auto& [name, tensor] : tensors)`.
class KILN_API NamedTensors {
 public:
  using Item = std::pair<std::string, Tensor>;

  NamedTensors() = default;
  /// A repeated name is an error.
  explicit NamedTensors(std::vector<Item> items);
  NamedTensors(std::initializer_list<Item> items) : NamedTensors(std::vector<Item>(items)) {}

  /// Throws if there is no such name.
  Tensor operator[](std::string_view name) const;
  bool contains(std::string_view name) const;
  void insert_or_assign(std::string name, Tensor tensor);

  std::size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  std::vector<Item>::const_iterator begin() const { return items_.begin(); }
  std::vector<Item>::const_iterator end() const { return items_.end(); }

 private:
  std::vector<Item> items_;
};

/// The free-form keys and values of a safetensors file.
using Metadata = std::vector<std::pair<std::string, std::string>>;

struct LoadOptions {
  /// The default device when left out.
  std::optional<Device> device{};
};

struct SaveOptions {
  Metadata metadata{};
};

/// The tensor of a .npy file, or of a .safetensors file that holds only one.
KILN_API Tensor load(const std::string& path, const LoadOptions& options = {});

// These ignore the file's extension, and also read a file's bytes from memory, which they copy.
KILN_API Tensor load_npy(const std::string& path, const LoadOptions& options = {});
KILN_API Tensor load_npy(std::span<const std::byte> bytes, const LoadOptions& options = {});
KILN_API NamedTensors load_safetensors(const std::string& path, const LoadOptions& options = {});
KILN_API NamedTensors load_safetensors(std::span<const std::byte> bytes, const LoadOptions& options = {});
/// Reads only the header.
KILN_API Metadata load_safetensors_metadata(const std::string& path);

// Saving is atomic: whatever happens, the path holds the whole old file or the whole new one.

/// To a .npy file, or to a .safetensors file under the name "tensor".
KILN_API void save(const Tensor& tensor, const std::string& path);
/// To a .safetensors file.
KILN_API void save(const NamedTensors& tensors, const std::string& path, const SaveOptions& options = {});

}  // namespace kiln
