#include "support/array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kiln/creation.h"

namespace kiln::test {
namespace {

// An ordinary number in every dtype, so that arithmetic on it changes it.
constexpr std::uint8_t guard_byte = 0x3b;
// A whole number of the widest vectors, which leaves alignment to the layout's offset.
constexpr std::int64_t guard_elements = 64;

struct HalfFormat {
  int fraction_bits;
  int bias;

  int infinity_field() const { return 2 * bias + 1; }
};

HalfFormat format_of(DType dtype) { return dtype == float16 ? HalfFormat{10, 15} : HalfFormat{7, 127}; }

std::uint16_t encode_half(HalfFormat format, Number value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinity = format.infinity_field() << format.fraction_bits;
  if (std::isnan(value)) return infinity | (1 << (format.fraction_bits - 1));
  if (std::isinf(value)) return sign | infinity;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const int units = static_cast<int>(std::rint(std::ldexp(std::abs(value), format.fraction_bits - exponent)));
  // The leading one of `units` carries into the exponent's field.
  return sign | std::min(((exponent + format.bias - 1) << format.fraction_bits) + units, infinity);
}

Number decode_half(HalfFormat format, std::uint16_t bits) {
  const int field = (bits & 0x7fff) >> format.fraction_bits;
  const int fraction = bits & ((1 << format.fraction_bits) - 1);
  const int units = field == 0 ? fraction : fraction + (1 << format.fraction_bits);
  Number magnitude = std::ldexp(Number(units), std::max(field, 1) - format.bias - format.fraction_bits);
  if (field == format.infinity_field()) magnitude = fraction == 0 ? inf : not_a_number;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

/// The element's bytes, in the low end of a word.
std::uint64_t encode(DType dtype, Number value) {
  if (dtype == bool_) return value != 0 ? 1 : 0;
  if (dtype == float64) return std::bit_cast<std::uint64_t>(static_cast<double>(value));
  if (dtype == float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (is_floating_point(dtype)) return encode_half(format_of(dtype), value);
  return static_cast<std::uint64_t>(static_cast<__int128>(value));
}

Number decode(DType dtype, std::uint64_t word) {
  if (dtype == float64) return std::bit_cast<double>(word);
  if (dtype == float32) return std::bit_cast<float>(static_cast<std::uint32_t>(word));
  if (is_floating_point(dtype)) return decode_half(format_of(dtype), static_cast<std::uint16_t>(word));
  if (dtype == bool_ || dtype == uint8) return word & 0xff;
  const int unused_bits = 64 - 8 * element_size(dtype);
  return static_cast<std::int64_t>(word << unused_bits) >> unused_bits;
}

/// Calls `visit(i, place)` for the i-th element in row-major order.
template <class Visit>
void for_each_place(const Dims& shape, const Layout& layout, Visit visit) {
  Dims position = Dims::filled(shape.size(), 0);
  const std::int64_t count = count_of(shape);
  for (std::int64_t i = 0; i < count; ++i, advance(position, shape)) {
    std::int64_t place = layout.offset;
    for (int d = 0; d < shape.size(); ++d) place += position[d] * layout.strides[d];
    visit(i, place);
  }
}

std::int64_t extent_of(const Dims& shape, const Dims& strides) {
  if (count_of(shape) == 0) return 0;
  std::int64_t extent = 1;
  for (int d = 0; d < shape.size(); ++d) extent += (shape[d] - 1) * strides[d];
  return extent;
}

std::vector<std::uint8_t> storage_bytes(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  if (count == 0) return {};
  const Tensor host = tensor.detach().as_strided({count}, {1}, first).cpu();
  const auto* bytes = static_cast<const std::uint8_t*>(host.data_ptr());
  return {bytes, bytes + count * tensor.element_size()};
}

}  // namespace

Number Array::at(const Dims& position) const {
  const int skipped = position.size() - shape.size();
  std::int64_t index = 0;
  for (int d = 0; d < shape.size(); ++d)
    index = index * shape[d] + (shape[d] == 1 ? 0 : position[skipped + d]);
  return values.at(index);
}

std::int64_t count_of(const Dims& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

Layout row_major(const Dims& shape) {
  Dims strides = Dims::filled(shape.size(), 1);
  for (int d = shape.size() - 1; d > 0; --d)
    strides[d - 1] = strides[d] * std::max<std::int64_t>(shape[d], 1);
  return {strides};
}

void advance(Dims& position, const Dims& shape) {
  for (int d = shape.size() - 1; d >= 0; --d) {
    if (++position[d] < shape[d]) return;
    position[d] = 0;
  }
}

Number stored_as(DType dtype, Number value) { return decode(dtype, encode(dtype, value)); }

Array read(const Tensor& tensor) {
  Array array{tensor.shape(), tensor.dtype(), std::vector<Number>(tensor.numel())};
  const auto bytes = storage_bytes(tensor, tensor.storage_offset(), extent_of(array.shape, tensor.stride()));
  const int size = tensor.element_size();
  for_each_place(array.shape, {tensor.stride()}, [&](std::int64_t i, std::int64_t place) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[place * size], size);
    array.values[i] = decode(array.dtype, word);
  });
  return array;
}

std::vector<double> values_of(const Tensor& tensor) {
  const Array array = read(tensor);
  return {array.values.begin(), array.values.end()};
}

Tensor make(const Array& array, const Layout& layout) {
  const int size = element_size(array.dtype);
  const Layout placed{layout.strides, guard_elements + layout.offset};
  const std::int64_t total = placed.offset + extent_of(array.shape, layout.strides) + guard_elements;
  std::vector<std::uint8_t> bytes(total * size, guard_byte);
  for_each_place(array.shape, placed, [&](std::int64_t i, std::int64_t place) {
    const std::uint64_t word = encode(array.dtype, array.values.at(i));
    std::memcpy(&bytes[place * size], &word, size);
  });
  return tensor(bytes).view(array.dtype).as_strided(array.shape, placed.strides, placed.offset).detach();
}

Tensor make(const Array& array) { return make(array, row_major(array.shape)); }

bool guards_intact(const Tensor& tensor) {
  std::vector<std::uint8_t> bytes = storage_bytes(tensor, 0, tensor.storage_numel());
  const int size = tensor.element_size();
  for_each_place(
      tensor.shape(), {tensor.stride(), tensor.storage_offset()},
      [&](std::int64_t, std::int64_t place) { std::memset(&bytes[place * size], guard_byte, size); });
  return std::all_of(bytes.begin(), bytes.end(), [](std::uint8_t byte) { return byte == guard_byte; });
}

}  // namespace kiln::test
