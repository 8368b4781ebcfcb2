#include "common/image.h"

#include <fmt/core.h>
#include <stb_image.h>
#include <stb_image_write.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "kiln/creation.h"
#include "kiln/elementwise.h"

namespace kiln::examples {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// The orientation, 1 to 8, in the body of an Exif segment: a TIFF header and a table of 12-byte fields.
int tiff_orientation(std::string_view tiff) {
  constexpr std::size_t orientation_tag = 0x112;
  const auto number = [&](std::size_t offset, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < bytes && offset + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<unsigned char>(tiff[offset + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const std::size_t table = number(4, 4);
  for (std::size_t i = 0; i < number(table, 2); ++i) {
    const std::size_t field = table + 2 + 12 * i;
    if (number(field, 2) == orientation_tag) return static_cast<int>(number(field + 8, 2));
  }
  return 1;
}

/// Phones store a photo as the sensor saw it, with a note of how it was held, which stb ignores.
int jpeg_orientation(std::string_view file) {
  constexpr std::string_view exif("Exif\0\0", 6);
  if (!file.starts_with("\xff\xd8")) return 1;
  // After the signature, each segment is 0xff, its kind, and a length that counts itself.
  for (std::size_t at = 2; at + 4 <= file.size() && file[at] == '\xff';) {
    const std::size_t length =
        static_cast<unsigned char>(file[at + 2]) * 256U + static_cast<unsigned char>(file[at + 3]);
    const std::string_view body = file.substr(at + 4, length - 2);
    if (file[at + 1] == '\xe1' && body.starts_with(exif)) return tiff_orientation(body.substr(exif.size()));
    at += 2 + length;
  }
  return 1;
}

Tensor upright(Tensor image, int orientation) {
  if (orientation >= 5 && orientation <= 8) image = image.transpose(0, 1);
  if (orientation == 2 || orientation == 6) return image.flip(1);
  if (orientation == 4 || orientation == 8) return image.flip(0);
  return orientation == 3 || orientation == 7 ? image.flip({0, 1}) : image;
}

Tensor over_white(const Tensor& rgba) {
  const Tensor opacity = rgba.narrow(2, 3, 1) / 255;
  return (rgba.narrow(2, 0, 3) * opacity + 255 * (1 - opacity)).round().to(uint8);
}

std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string bytes;
  char chunk[1 << 16];
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(chunk, std::fread(chunk, 1, sizeof chunk, file.get()));
    if (bytes.size() > INT_MAX)
      throw std::runtime_error(fmt::format("cannot read {}: it is over 2 GB", path));
  }
  if (!file || std::ferror(file.get()) != 0)
    throw std::runtime_error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  return bytes;
}

void write_file(const std::string& path, const std::string& bytes) {
  // Renaming would replace a link, a device or a pipe instead of writing to it.
  struct stat status {};
  const bool is_direct = lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
  const std::string draft = is_direct ? path : fmt::format("{}.{}.partial", path, getpid());
  File file(std::fopen(draft.c_str(), is_direct ? "wb" : "wbx"), std::fclose);
  const bool is_ours = file && !is_direct;
  if (file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
      std::fclose(file.release()) == 0 && (is_direct || std::rename(draft.c_str(), path.c_str()) == 0)) {
    return;
  }
  const int cause = errno;
  if (is_ours) std::remove(draft.c_str());
  throw std::runtime_error(fmt::format("cannot write {}: {}", path, std::strerror(cause)));
}

}  // namespace

Tensor read_image(const std::string& path) {
  const std::string file = read_file(path);
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const int size = static_cast<int>(file.size());
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  // Only decoding finds a PNG's transparent colour, so any format but JPEG is read with opacity.
  const int channels = file.starts_with("\xff\xd8") ? 3 : 4;
  stbi_uc* pixels = stbi_load_from_memory(bytes, size, &width, &height, &stored_channels, channels);
  if (pixels == nullptr) {
    const char* reason = stbi_failure_reason();
    throw std::runtime_error(fmt::format("cannot read {}: it is damaged, or not a JPEG, PNG, BMP or GIF ({})",
                                         path, reason != nullptr ? reason : "unknown"));
  }
  Tensor image = from_blob(pixels, {height, width, channels}, {.dtype = uint8, .deleter = stbi_image_free});
  if (channels == 4) image = over_white(image);
  return upright(image, jpeg_orientation(file)).contiguous();
}

void write_png(const std::string& path, const Tensor& image) {
  const std::int64_t channels = image.dim() == 3 ? image.size(2) : 1;
  // stb counts bytes in an int, and adds to them.
  if (image.dtype() != uint8 || image.dim() < 2 || image.dim() > 3 || channels > 4 || image.numel() == 0 ||
      image.numel() > INT_MAX / 4) {
    throw std::runtime_error(fmt::format(
        "cannot write {}: a PNG takes uint8 [height, width] with 1 to 4 channels, under 512 MB, got {} {}",
        path, to_string(image.dtype()), to_string(image.shape())));
  }
  const Tensor pixels = image.cpu().contiguous();
  std::string bytes;
  const auto append = [](void* text, void* data, int size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
  };
  if (stbi_write_png_to_func(append, &bytes, static_cast<int>(image.size(1)), static_cast<int>(image.size(0)),
                             static_cast<int>(channels), pixels.data_ptr(), 0) == 0) {
    throw std::bad_alloc();
  }
  write_file(path, bytes);
}

}  // namespace kiln::examples
