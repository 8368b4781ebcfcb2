#include "fashion_mnist/data.h"

#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "kiln/creation.h"

namespace fashion {
namespace {

/// An IDX file: a tag, the sizes, and then the bytes. Numbers are big-endian.
class IdxFile {
 public:
  explicit IdxFile(const std::string& stem)
      : path_(access(stem.c_str(), F_OK) == 0 ? stem : stem + ".gz"),
        file_(gzopen(path_.c_str(), "rb"), gzclose) {
    if (file_) return;
    throw std::runtime_error(
        fmt::format("cannot open '{}': {}; install the package dataset-fashion-mnist, or name the files' "
                    "folder with --data",
                    path_, std::generic_category().message(errno)));
  }

  /// uint8 [N, ...item].
  kiln::Tensor read_items(const kiln::Dims& item) {
    constexpr std::int64_t bytes_tag = 0x800;
    if (read_number() != bytes_tag + 1 + item.size())
      refuse(fmt::format("it does not start as an IDX file of bytes with {} dimensions", 1 + item.size()));
    const std::int64_t count = read_number();
    kiln::Dims shape;
    for (int d = 0; d < item.size(); ++d) shape.push_back(read_number());
    if (shape != item)
      refuse(fmt::format("its items have shape {}, not {}", to_string(shape), to_string(item)));
    if (count == 0) refuse("it is empty");

    std::int64_t expected = count;
    for (const std::int64_t size : item) expected *= size;
    // Asking for one more finds what follows the data, and makes zlib compare the checksum.
    const std::vector<std::uint8_t> bytes = read_up_to(expected + 1);
    if (std::ssize(bytes) != expected) {
      refuse(fmt::format("it promises {} items, but holds {}", count,
                         std::ssize(bytes) < expected ? "fewer" : "more"));
    }
    shape.insert(0, count);
    return kiln::tensor(bytes, {.device = "cpu"}).view(shape);
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw std::runtime_error(fmt::format("'{}' is damaged: {}; install or download it again", path_, reason));
  }

 private:
  /// A piece at a time, so that a damaged count takes no more memory than the file's contents.
  std::vector<std::uint8_t> read_up_to(std::int64_t most) {
    std::vector<std::uint8_t> bytes;
    while (std::ssize(bytes) < most) {
      const std::int64_t start = std::ssize(bytes);
      const std::int64_t piece = std::min<std::int64_t>(most - start, 1 << 20);
      bytes.resize(start + piece);
      const int count = gzread(file_.get(), &bytes[start], static_cast<unsigned>(piece));
      check_status();
      bytes.resize(start + count);
      if (count < piece) break;
    }
    return bytes;
  }

  void check_status() const {
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO)
      throw std::runtime_error(
          fmt::format("cannot read '{}': {}", path_, std::generic_category().message(errno)));
    if (status == Z_BUF_ERROR) refuse("it is cut short");
    if (status != Z_OK) refuse("its compressed data is wrong");
  }

  std::int64_t read_number() {
    const std::vector<std::uint8_t> bytes = read_up_to(4);
    if (bytes.size() != 4) refuse("it ends inside its header");
    std::int64_t number = 0;
    for (const std::uint8_t byte : bytes) number = number << 8 | byte;
    return number;
  }

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

Examples read_examples(const std::string& folder, const std::string& part) {
  const kiln::Tensor images =
      IdxFile(fmt::format("{}/{}-images-idx3-ubyte", folder, part)).read_items({side, side});
  IdxFile label_file(fmt::format("{}/{}-labels-idx1-ubyte", folder, part));
  const kiln::Tensor labels = label_file.read_items({});
  if (labels.size(0) != images.size(0))
    label_file.refuse(fmt::format("it has {} labels for {} images", labels.size(0), images.size(0)));
  for (const int label : labels.to_vector<int>()) {
    if (label >= classes)
      label_file.refuse(fmt::format("it has the label {}, and the last class is {}", label, classes - 1));
  }
  const kiln::Device device = kiln::default_device();
  return {images.unsqueeze(1).to(device), labels.to(device, kiln::int64)};
}

}  // namespace fashion
