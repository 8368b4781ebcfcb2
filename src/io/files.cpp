// The public functions, which choose a format by a file's extension.

#include <fmt/core.h>

#include "backends/capture_stream.h"
#include "io/formats.h"
#include "io/output.h"
#include "kiln/error.h"

namespace kiln {
namespace {

enum class Format { npy, npz, safetensors };

Format format_of(std::string_view operation, const std::string& path) {
  backend::refuse_capture(operation, "a replay touches no file");
  std::string extension = path.substr(std::min(path.rfind('.'), path.size()));
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  const bool loads = operation == "load";
  if (extension == ".npy") return Format::npy;
  if (extension == ".npz" && loads) return Format::npz;
  if (extension == ".safetensors") return Format::safetensors;
  const bool is_pickle = extension == ".pt" || extension == ".pth" || extension == ".pkl";
  throw Error(fmt::format("{}: {}: the extension must be .npy{} or .safetensors{}", operation, path,
                          loads ? ", .npz" : "",
                          is_pickle ? "; pickles can run code, so kiln neither reads nor writes them" : ""));
}

}  // namespace

Tensor load(const std::string& path, const LoadOptions& options) {
  const Format format = format_of("load", path);
  if (format == Format::npy) return load_npy(path, options);
  const NamedTensors tensors = load_tensors(path, options);
  if (const std::size_t count = tensors.size() + tensors.unreadable().size(); count != 1) {
    throw Error(fmt::format("load: {}: it holds {} tensors; use {}", path, count,
                            format == Format::npz ? "load_npz" : "load_safetensors"));
  }
  return tensors[tensors.empty() ? tensors.unreadable().begin()->first : tensors.begin()->first];
}

NamedTensors load_tensors(const std::string& path, const LoadOptions& options) {
  const Format format = format_of("load", path);
  if (format == Format::npy) {
    throw Error(fmt::format(
        "load: {}: a .npy file holds one tensor and no name; use a .npz or .safetensors file", path));
  }
  return format == Format::npz ? load_npz(path, options) : load_safetensors(path, options);
}

Tensor load_npy(const std::string& path, const LoadOptions& options) {
  return io::read_npy(io::Input(path), options);
}

Tensor load_npy(std::span<const std::byte> bytes, const LoadOptions& options) {
  return io::read_npy(io::Input(bytes), options);
}

NamedTensors load_npz(const std::string& path, const LoadOptions& options) {
  return io::read_npz(io::Input(path), options);
}

NamedTensors load_npz(std::span<const std::byte> bytes, const LoadOptions& options) {
  return io::read_npz(io::Input(bytes), options);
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
