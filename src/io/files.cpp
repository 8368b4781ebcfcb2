// The public functions, which choose a format by a file's extension.

#include <fmt/core.h>

#include "backends/capture_stream.h"
#include "io/formats.h"
#include "io/output.h"
#include "kiln/error.h"

namespace kiln {
namespace {

enum class Format { npy, safetensors };

Format format_of(std::string_view operation, const std::string& path) {
  backend::refuse_capture(operation, "a replay touches no file");
  if (path.ends_with(".npy")) return Format::npy;
  if (path.ends_with(".safetensors")) return Format::safetensors;
  const bool is_pickle = path.ends_with(".pt") || path.ends_with(".pth") || path.ends_with(".pkl");
  throw Error(fmt::format("{}: {}: the extension must be .npy or .safetensors{}", operation, path,
                          is_pickle ? "; pickles can run code, so kiln neither reads nor writes them" : ""));
}

}  // namespace

Tensor load(const std::string& path, const LoadOptions& options) {
  if (format_of("load", path) == Format::npy) return load_npy(path, options);
  const io::Input input(path);
  const NamedTensors tensors = io::read_safetensors(input, options);
  if (tensors.size() != 1)
    input.refuse(fmt::format("it holds {} tensors; use load_safetensors", tensors.size()));
  return tensors.begin()->second;
}

Tensor load_npy(const std::string& path, const LoadOptions& options) {
  return io::read_npy(io::Input(path), options);
}

Tensor load_npy(std::span<const std::byte> bytes, const LoadOptions& options) {
  return io::read_npy(io::Input(bytes), options);
}

NamedTensors load_safetensors(const std::string& path, const LoadOptions& options) {
  return io::read_safetensors(io::Input(path), options);
}

NamedTensors load_safetensors(std::span<const std::byte> bytes, const LoadOptions& options) {
  return io::read_safetensors(io::Input(bytes), options);
}

Metadata load_safetensors_metadata(const std::string& path) {
  return io::read_safetensors_metadata(io::Input(path));
}

void save(const Tensor& tensor, const std::string& path) {
  if (!tensor.defined()) io::refuse_to_save(path, "the tensor is undefined");
  if (format_of("save", path) == Format::npy) return io::write_npy(tensor, path);
  io::write_safetensors({{"tensor", tensor}}, path, {});
}

void save(const NamedTensors& tensors, const std::string& path, const SaveOptions& options) {
  if (format_of("save", path) == Format::npy) {
    io::refuse_to_save(path, "a .npy file holds one tensor and no name; use .safetensors");
  }
  io::write_safetensors(tensors, path, options.metadata);
}

}  // namespace kiln
