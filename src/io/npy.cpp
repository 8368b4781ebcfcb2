// NumPy's .npy format: a magic string, a version, the header's length, a Python dict as text, and the
// elements.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "io/formats.h"
#include "io/output.h"
#include "io/stored_array.h"

namespace kiln::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
// A header that kiln can use has under 400 characters, but writers may pad it.
constexpr std::uint64_t longest_npy_header = 1 << 20;

struct Header {
  StoredArray array;
  bool fortran_order = false;
};

/// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }` and nothing more general.
class HeaderParser {
 public:
  HeaderParser(const Input& input, std::string_view text) : input_(input), rest_(text) {}

  Header parse() {
    std::vector<std::string_view> missing{"descr", "fortran_order", "shape"};
    expect("{");
    parse_items("}", [&] {
      const std::string_view key = parse_string();
      if (std::erase(missing, key) == 0)
        input_.refuse("the header has an unknown or repeated key " + excerpt(key));
      expect(":");
      if (key == "descr") parse_type();
      if (key == "fortran_order") parse_order();
      if (key == "shape") parse_shape();
    });
    skip_space();
    if (!rest_.empty()) refuse_expecting("its end");
    if (!missing.empty()) input_.refuse("the header lacks " + excerpt(missing.front()));
    return header_;
  }

 private:
  [[noreturn]] void refuse_expecting(std::string_view what) const {
    input_.refuse(fmt::format("damaged header: expected {} at {}", what, excerpt(rest_.substr(0, 20))));
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse_expecting(excerpt(token));
  }

  template <class ParseItem>
  void parse_items(std::string_view closer, ParseItem parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view parse_string() {
    skip_space();
    const bool opens = rest_.starts_with('\'') || rest_.starts_with('"');
    const std::size_t end = opens ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) refuse_expecting("a string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void parse_type() {
    if (accept("["))
      input_.refuse_unreadable("structured arrays are not supported; save each field as an array of its own");
    const std::string_view description = parse_string();
    const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O'))
      input_.refuse_unreadable("an object array is a pickle, which can run code and is never read");
    header_.array.big_endian = description.starts_with('>');
    header_.array.type = find_stored_type(&StoredType::npy_code, code);
    if (header_.array.type != nullptr) return;
    input_.refuse_unreadable(fmt::format(
        "kiln has no dtype for {}; it reads bool, integers and float16 to float64", excerpt(description)));
  }

  void parse_order() {
    header_.fortran_order = accept("True");
    if (!header_.fortran_order) expect("False");
  }

  void parse_shape() {
    expect("(");
    parse_items(")", [&] {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) refuse_expecting("a size");
      rest_.remove_prefix(end - rest_.data());
      // Python 2 marked its long integers.
      accept("L");
      if (header_.array.shape.size() == max_rank)
        input_.refuse(fmt::format("more than {} dimensions", max_rank));
      header_.array.shape.push_back(size);
    });
  }

  const Input& input_;
  std::string_view rest_;
  Header header_;
};

Header read_header(const Input& input) {
  if (input.size() < magic.size() || input.read_text(0, magic.size()) != magic) {
    input.refuse_as_not(".npy", "it does not start with NumPy's magic string");
  }
  const std::uint64_t major = input.read_little_endian(magic.size(), 1);
  const std::uint64_t minor = input.read_little_endian(magic.size() + 1, 1);
  if (major < 1 || major > 3 || minor != 0) {
    input.refuse(fmt::format("format version {}.{} is unknown; kiln reads 1.0, 2.0 and 3.0", major, minor));
  }
  const int length_bytes = major == 1 ? 2 : 4;
  const std::uint64_t length = input.read_little_endian(magic.size() + 2, length_bytes);
  if (length > longest_npy_header)
    input.refuse(fmt::format("damaged header: it claims to be {} bytes long", length));

  const std::uint64_t start = magic.size() + 2 + length_bytes;
  Header header = HeaderParser(input, input.read_text(start, length)).parse();
  header.array.offset = start + length;
  return header;
}

std::string header_text(const Tensor& tensor, bool fortran_order) {
  const std::string list = to_string(tensor.shape());
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}{}), }}",
                                 tensor.element_size() == 1 ? '|' : '<',
                                 stored_type_of(tensor.dtype()).npy_code, fortran_order ? "True" : "False",
                                 list.substr(1, list.size() - 2), tensor.dim() == 1 ? "," : "");
  // The elements start on a multiple of 64 bytes.
  while ((magic.size() + 4 + text.size() + 1) % 64 != 0) text += ' ';
  return text + '\n';
}

}  // namespace

Tensor read_npy(const Input& input, const LoadOptions& options) {
  auto [array, fortran_order] = read_header(input);
  const std::uint64_t needed = byte_count(input, array);
  const std::uint64_t held = input.size() - array.offset;
  if (needed != held) {
    input.refuse(fmt::format("the header promises {} {} in {} bytes, but {} follow it",
                             to_string(array.type->dtype), to_string(array.shape), needed, held));
  }
  if (!fortran_order) return read_array(input, array, "the array", options);
  std::reverse(array.shape.begin(), array.shape.end());
  return read_array(input, array, "the array", options).T().detach();
}

void write_npy(const Tensor& tensor, const std::string& path) {
  if (stored_type_of(tensor.dtype()).npy_code.empty()) {
    refuse_to_save(path, "NumPy has no bfloat16; convert the tensor to float32, or save it as .safetensors");
  }
  const Tensor reversed = tensor.detach().T();
  const bool fortran_order = !tensor.is_contiguous() && reversed.is_contiguous();
  const std::string header = header_text(tensor, fortran_order);

  Output output(path);
  output.write(magic);
  // Version 1.0, which every reader knows.
  output.write_little_endian(1, 2);
  output.write_little_endian(header.size(), 2);
  output.write(header);
  output.write_elements(fortran_order ? reversed : tensor);
  output.commit();
}

}  // namespace kiln::io
