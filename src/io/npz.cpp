// NumPy's .npz format: a ZIP archive of .npy files, stored or deflated.

#include <fmt/core.h>

#include <memory>

#include "io/formats.h"
#include "io/zip.h"

namespace kiln::io {
namespace {

constexpr std::string_view npz_suffix = ".npy";
constexpr std::uint64_t best_deflate_ratio = 1032;

Tensor read_npz_entry(const Input& input, const ZipArchive& archive, const ZipEntry& entry,
                      const LoadOptions& options) {
  const std::string subject = "the entry " + excerpt(entry.name);
  if (!entry.name.ends_with(npz_suffix)) input.refuse_unreadable(subject + " is not a .npy file");
  if (entry.size / best_deflate_ratio > input.size())
    input.refuse(
        fmt::format("{} is damaged: {} bytes cannot unpack to {}", subject, input.size(), entry.size));
  const auto bytes = std::make_unique_for_overwrite<std::byte[]>(entry.size);
  archive.read(entry, bytes.get());
  return read_npy(input.part(subject, {bytes.get(), entry.size}), options);
}

}  // namespace

NamedTensors read_npz(const Input& input, const LoadOptions& options) {
  if (!ZipArchive::is_one(input)) input.refuse_as_not(".npz", "it is not a ZIP archive");
  const ZipArchive archive(input);
  bool has_array = archive.entries().empty();
  for (const ZipEntry& entry : archive.entries()) has_array |= entry.name.ends_with(npz_suffix);
  if (!has_array) {
    input.refuse(
        "not a .npz file: the archive holds no .npy file; if torch.save wrote it, convert it to safetensors "
        "in Python");
  }
  TensorCollector tensors(input);
  for (const ZipEntry& entry : archive.entries()) {
    const std::size_t length = entry.name.size() - (entry.name.ends_with(npz_suffix) ? npz_suffix.size() : 0);
    tensors.add(entry.name.substr(0, length), [&] { return read_npz_entry(input, archive, entry, options); });
  }
  return tensors.take();
}

}  // namespace kiln::io
