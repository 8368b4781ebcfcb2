#pragma once

// Tensors in .npy, .npz and .safetensors files. Loading runs no code from the file, and a header's claims are
// checked against the file's size before anything is allocated.

#include <cstddef>
#include <initializer_list>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

namespace io {
class TensorCollector;
}

/// Tensors by name, in the order of their names: `for (const auto& [name, tensor] : tensors)`.
class KILN_API NamedTensors {
 public:
  using Item = std::pair<std::string, Tensor>;

  NamedTensors() = default;
  /// A repeated name is an error.
  explicit NamedTensors(std::vector<Item> items);
  NamedTensors(std::initializer_list<Item> items) : NamedTensors(std::vector<Item>(items)) {}
  NamedTensors(const NamedTensors& other);
  NamedTensors(NamedTensors&& other) noexcept;
  NamedTensors& operator=(const NamedTensors& other);
  NamedTensors& operator=(NamedTensors&& other) noexcept;
  ~NamedTensors() = default;

  /// Throws if there is no such name.
  Tensor operator[](std::string_view name) const;
  bool contains(std::string_view name) const;
  void insert_or_assign(std::string name, Tensor tensor);

  std::size_t size() const;
  bool empty() const { return size() == 0; }
  std::vector<Item>::const_iterator begin() const { return sorted().begin(); }
  std::vector<Item>::const_iterator end() const { return sorted().end(); }

  /// The names of a file's arrays that no dtype of kiln's can hold, such as complex ones, each with the error
  /// that `[]` throws for it. `contains` counts them; `size` and iteration do not.
  const std::map<std::string, std::string, std::less<>>& unreadable() const { return unreadable_; }

 private:
  friend class io::TensorCollector;

  const std::vector<Item>& sorted() const;
  Tensor* find(std::string_view name) const;

  /// Insertions wait in `added_` until the next iteration merges them. Threads may read side by side.
  mutable std::mutex mutex_;
  mutable std::vector<Item> items_;
  mutable std::map<std::string, Tensor, std::less<>> added_;
  std::map<std::string, std::string, std::less<>> unreadable_;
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

// These choose the format by the file's extension, in either case of letters.

/// The tensor of a .npy file, or of a .npz or .safetensors file that holds only one.
KILN_API Tensor load(const std::string& path, const LoadOptions& options = {});
/// The tensors of a .npz or .safetensors file.
KILN_API NamedTensors load_tensors(const std::string& path, const LoadOptions& options = {});

// These ignore the file's extension, and also read a file's bytes from memory, which they copy.
KILN_API Tensor load_npy(const std::string& path, const LoadOptions& options = {});
KILN_API Tensor load_npy(std::span<const std::byte> bytes, const LoadOptions& options = {});
KILN_API NamedTensors load_npz(const std::string& path, const LoadOptions& options = {});
KILN_API NamedTensors load_npz(std::span<const std::byte> bytes, const LoadOptions& options = {});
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
