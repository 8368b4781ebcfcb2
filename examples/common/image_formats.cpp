#include "common/image_formats.h"

#include <webp/demux.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

namespace kiln::examples {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view exif_prefix = "Exif\0\0"sv;
constexpr std::string_view png_signature = "\x89PNG";

/// 0 past the end.
std::size_t number_at(std::string_view data, std::size_t offset, std::size_t bytes,
                      bool is_big_endian = true) {
  std::size_t value = 0;
  for (std::size_t i = 0; i < bytes && offset + bytes <= data.size(); ++i)
    value = value << 8 | static_cast<unsigned char>(data[offset + (is_big_endian ? i : bytes - 1 - i)]);
  return value;
}

bool has_at(std::string_view data, std::size_t offset, std::string_view text) {
  return offset <= data.size() && data.substr(offset).starts_with(text);
}

/// Exif data is a TIFF header and a table of 12-byte fields.
int exif_orientation(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x112;
  if (exif.starts_with(exif_prefix)) exif.remove_prefix(exif_prefix.size());
  const auto number = [&](std::size_t offset, std::size_t bytes) {
    return number_at(exif, offset, bytes, exif.starts_with('M'));
  };
  const std::size_t table = number(4, 4);
  for (std::size_t i = 0; i < number(table, 2); ++i) {
    const std::size_t field = table + 2 + 12 * i;
    if (number(field, 2) == orientation_tag) return static_cast<int>(number(field + 8, 2));
  }
  return 1;
}

/// The body of the first segment for which `is_wanted(kind, body)`.
template <class IsWanted>
std::optional<std::string_view> find_jpeg_segment(std::string_view file, const IsWanted& is_wanted) {
  // After the signature, each segment is 0xff, its kind, and a length that counts itself.
  for (std::size_t at = 2; at + 4 <= file.size() && file[at] == '\xff';) {
    const std::size_t length = number_at(file, at + 2, 2);
    const std::string_view body = file.substr(at + 4, length - 2);
    if (is_wanted(number_at(file, at + 1, 1), body)) return body;
    at += 2 + length;
  }
  return std::nullopt;
}

std::string_view png_exif(std::string_view file) {
  // After the signature, each chunk is its length, its kind, its body and a checksum.
  for (std::size_t at = 8; at + 8 <= file.size(); at += 12 + number_at(file, at, 4)) {
    if (has_at(file, at + 4, "eXIf")) return file.substr(at + 8, number_at(file, at, 4));
  }
  return {};
}

std::string_view webp_exif(std::string_view file) {
  const WebPData data{reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data), WebPDemuxDelete);
  WebPChunkIterator found{};
  if (!chunks || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) == 0) return {};
  const std::string_view body(reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return body;
}

std::string_view unread_jpeg(std::string_view file) {
  std::size_t process = 0;
  const auto frame = find_jpeg_segment(file, [&](std::size_t kind, std::string_view /*body*/) {
    process = kind & 0xf;
    // The other kinds in this range are tables.
    return kind >> 4 == 0xc && (process == 0 || process % 4 != 0);
  });
  if (!frame) return {};
  if (process > 8) return "a JPEG with arithmetic coding";
  if (process > 2) return "a lossless or hierarchical JPEG";
  return number_at(*frame, 0, 1) == 12 ? "a JPEG with 12 bits a sample" : "";
}

struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view format;
};

constexpr Signature unread_signatures[] = {
    {4, "ftypavi", "an AVIF image"},
    {4, "ftyphe", "a HEIC image"},
    {4, "ftypmif1", "a HEIF image"},
    {4, "ftypmsf1", "a HEIF image"},
    {4, "ftypcrx", "a camera's raw file"},
    {4, "ftyp", "an MP4 or QuickTime video"},
    {0, "II*\0"sv, "a TIFF image or a camera's raw file"},
    {0, "MM\0*"sv, "a TIFF image or a camera's raw file"},
    {0, "II+\0"sv, "a TIFF image"},
    {0, "\xff\x0a", "a JPEG XL image"},
    {4, "JXL ", "a JPEG XL image"},
    {4, "jP  ", "a JPEG 2000 image"},
    {0, "\xff\x4f\xff\x51", "a JPEG 2000 image"},
    {0, "\0\0\1\0"sv, "a Windows icon"},
    {0, "v/1\1", "an OpenEXR image"},
    {0, "qoif", "a QOI image"},
    {128, "DICM", "a DICOM image"},
    {0, "%PDF", "a PDF document"},
    {0, "PK\3\4", "a ZIP archive"},
    {0, "version https://git-lfs", "a Git LFS pointer"},
};

}  // namespace

bool is_jpeg(std::string_view file) { return file.starts_with("\xff\xd8"); }
bool is_webp(std::string_view file) { return file.starts_with("RIFF") && has_at(file, 8, "WEBP"); }

int recorded_orientation(std::string_view file) {
  if (is_webp(file)) return exif_orientation(webp_exif(file));
  if (file.starts_with(png_signature)) return exif_orientation(png_exif(file));
  if (!is_jpeg(file)) return 1;
  const auto is_exif = [](std::size_t kind, std::string_view body) {
    return kind == 0xe1 && body.starts_with(exif_prefix);
  };
  return exif_orientation(find_jpeg_segment(file, is_exif).value_or(""));
}

std::string_view unread_format(std::string_view file) {
  if (is_jpeg(file)) return unread_jpeg(file);
  if (file.starts_with("BM")) {
    const std::size_t compression = number_at(file, 30, 4, false);
    return compression == 0 || compression == 3 ? "" : "a compressed BMP";
  }
  if (is_webp(file) || file.starts_with(png_signature) || file.starts_with("GIF8")) return {};
  for (const Signature& signature : unread_signatures) {
    if (has_at(file, signature.offset, signature.bytes)) return signature.format;
  }
  const auto mentions = [start = file.substr(0, 1024)](std::string_view text) {
    return start.find(text) != start.npos;
  };
  if (mentions("<html") || mentions("<HTML") || mentions("<!DOCTYPE html")) return "a web page";
  if (mentions("<svg")) return "an SVG drawing";
  return file.empty() ? "an empty file" : "of an unknown format";
}

}  // namespace kiln::examples
