#include "common/image.h"

#include <fmt/core.h>
#include <stb_image.h>
#include <stb_image_write.h>
#include <sys/stat.h>
#include <unistd.h>
#include <webp/demux.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "common/image_formats.h"
#include "kiln/creation.h"

namespace kiln::examples {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// WebP's own limit for a still picture. An animation's canvas can claim far more.
constexpr std::int64_t max_webp_pixels = std::int64_t{1} << 28;

/// Phones store a photo as the sensor saw it, with a note of how it was held, which the decoders ignore.
Tensor upright(Tensor image, int orientation) {
  if (orientation >= 5 && orientation <= 8) image = image.transpose(0, 1);
  if (orientation == 2 || orientation == 6) return image.flip(1);
  if (orientation == 4 || orientation == 8) return image.flip(0);
  return orientation == 3 || orientation == 7 ? image.flip({0, 1}) : image;
}

/// A loop, since tensors would hold a large photo several times over as floats.
Tensor over_white(const std::uint8_t* rgba, std::int64_t height, std::int64_t width) {
  Tensor image = empty({height, width, 3}, {.dtype = uint8, .device = Device()});
  std::uint8_t* rgb = image.data_ptr<std::uint8_t>();
  for (std::int64_t pixel = 0; pixel < height * width; ++pixel, rgba += 4) {
    const int white = 255 * (255 - rgba[3]);
    for (int channel = 0; channel < 3; ++channel) *rgb++ = (rgba[channel] * rgba[3] + white + 127) / 255;
  }
  return image;
}

[[noreturn]] void refuse_image(const std::string& path, std::string_view file, std::string_view reason) {
  const std::string_view format = unread_format(file);
  if (format.empty())
    throw std::runtime_error(fmt::format("cannot read {}: it is damaged ({})", path, reason));
  throw std::runtime_error(
      fmt::format("cannot read {}: it is {}; a photo must be a JPEG, PNG, WebP, BMP or GIF", path, format));
}

[[noreturn]] void refuse_size(const std::string& path) {
  throw std::runtime_error(
      fmt::format("cannot read {}: it has too many pixels; up to 250 million are read", path));
}

/// Of an animation, the first frame.
Tensor decode_webp(const std::string& path, std::string_view file) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
  int width = 0;
  int height = 0;
  if (WebPGetInfo(data.bytes, data.size, &width, &height) == 0) refuse_image(path, file, "bad WebP header");
  if (std::int64_t{width} * height > max_webp_pixels) refuse_size(path);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  std::uint8_t* rgba = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0)
    refuse_image(path, file, "bad WebP data");
  return over_white(rgba, canvas.canvas_height, canvas.canvas_width);
}

Tensor decode_with_stb(const std::string& path, std::string_view file) {
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  // Only decoding finds a PNG's transparent colour, so any format but JPEG is read with opacity.
  const int channels = is_jpeg(file) ? 3 : 4;
  std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()), static_cast<int>(file.size()),
                            &width, &height, &stored_channels, channels),
      stbi_image_free);
  if (!pixels) {
    const std::string_view reason = stbi_failure_reason() != nullptr ? stbi_failure_reason() : "unknown";
    if (reason.ends_with("too large") || reason.find("large image") != std::string_view::npos)
      refuse_size(path);
    refuse_image(path, file, reason);
  }
  if (channels == 4) return over_white(pixels.get(), height, width);
  return from_blob(pixels.release(), {height, width, 3}, {.dtype = uint8, .deleter = stbi_image_free});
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
  const Tensor image = is_webp(file) ? decode_webp(path, file) : decode_with_stb(path, file);
  return upright(image, recorded_orientation(file)).contiguous();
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
