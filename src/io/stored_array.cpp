#include "io/stored_array.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/element.h"
#include "kiln/creation.h"

namespace kiln::io {
namespace {

constexpr double stored_nan = std::numeric_limits<double>::quiet_NaN();

double finite_float8(std::uint8_t bits, int fraction_bits, int bias) {
  const int field = (bits & 0x7f) >> fraction_bits;
  const int units = (bits & ((1 << fraction_bits) - 1)) + (field != 0 ? 1 << fraction_bits : 0);
  const double magnitude = std::ldexp(units, std::max(field, 1) - bias - fraction_bits);
  return (bits & 0x80) != 0 ? -magnitude : magnitude;
}

double from_e4m3(std::uint8_t bits) { return (bits & 0x7f) == 0x7f ? stored_nan : finite_float8(bits, 3, 7); }

double from_e5m2(std::uint8_t bits) {
  const double value = finite_float8(bits, 2, 15);
  if ((bits & 0x7f) < 0x7c) return value;
  return (bits & 3) != 0 ? stored_nan : value * std::numeric_limits<double>::infinity();
}

// These two have NaN in the place of a negative zero.
double from_e4m3fnuz(std::uint8_t bits) { return bits == 0x80 ? stored_nan : finite_float8(bits, 3, 8); }
double from_e5m2fnuz(std::uint8_t bits) { return bits == 0x80 ? stored_nan : finite_float8(bits, 2, 16); }

double from_e8m0(std::uint8_t bits) { return bits == 0xff ? stored_nan : std::ldexp(1.0, bits - 127); }

/// kiln's own come first, in the order of `DType`.
constexpr StoredType stored_types[] = {
    {"b1", "BOOL", 1, bool_},
    {"u1", "U8", 1, uint8},
    {"i1", "I8", 1, int8},
    {"i2", "I16", 2, int16},
    {"i4", "I32", 4, int32},
    {"i8", "I64", 8, int64},
    {"f2", "F16", 2, float16},
    {"", "BF16", 2, bfloat16},
    {"f4", "F32", 4, float32},
    {"f8", "F64", 8, float64},
    {"u2", "U16", 2, int32},
    {"u4", "U32", 4, int64},
    {"u8", "U64", 8, int64},
    {"", "F8_E4M3", 1, float16, from_e4m3},
    {"", "F8_E5M2", 1, float16, from_e5m2},
    {"", "F8_E4M3FNUZ", 1, float16, from_e4m3fnuz},
    {"", "F8_E5M2FNUZ", 1, float16, from_e5m2fnuz},
    {"", "F8_E8M0", 1, bfloat16, from_e8m0},
};

/// In place and from the last, so that no element is overwritten before it is read.
template <class Narrow, class Wide, class Convert>
void widen_elements(std::uint8_t* data, std::int64_t count, const Convert& convert) {
  for (std::int64_t i = count; i-- > 0;) {
    Narrow narrow = 0;
    std::memcpy(&narrow, data + i * sizeof(Narrow), sizeof(Narrow));
    const Wide wide = convert(narrow);
    std::memcpy(data + i * sizeof(Wide), &wide, sizeof(Wide));
  }
}

void widen_stored(const StoredType& type, std::uint8_t* data, std::int64_t count) {
  if (type.decode != nullptr) {
    std::array<std::uint16_t, 256> halves{};
    for (int bits = 0; bits < 256; ++bits) write_element(&halves[bits], type.dtype, type.decode(bits));
    widen_elements<std::uint8_t, std::uint16_t>(data, count, [&](std::uint8_t bits) { return halves[bits]; });
  } else if (type.bytes == 2) {
    widen_elements<std::uint16_t, std::int32_t>(data, count, std::identity());
  } else {
    widen_elements<std::uint32_t, std::int64_t>(data, count, std::identity());
  }
}

void check_below_sign_bit(const Input& input, std::string_view subject, const Tensor& host) {
  const std::span values(host.data_ptr<std::int64_t>(), host.numel());
  const auto wrapped =
      std::find_if(values.begin(), values.end(), [](std::int64_t value) { return value < 0; });
  if (wrapped == values.end()) return;
  input.refuse_unreadable(
      fmt::format("{} is uint64 and holds {}, which is too large for int64, kiln's widest integer", subject,
                  static_cast<std::uint64_t>(*wrapped)));
}

}  // namespace

const StoredType* find_stored_type(std::string_view StoredType::*code, std::string_view text) {
  for (const StoredType& type : stored_types) {
    if (!text.empty() && type.*code == text) return &type;
  }
  return nullptr;
}

const StoredType& stored_type_of(DType dtype) { return stored_types[static_cast<int>(dtype)]; }

std::uint64_t byte_count(const Input& input, const StoredArray& array) {
  const int loaded_size = element_size(array.type->dtype);
  std::int64_t bytes = loaded_size;
  bool is_empty = false;
  for (const std::int64_t size : array.shape) {
    is_empty = is_empty || size == 0;
    // An empty tensor's strides must fit too.
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      input.refuse(fmt::format("the size of shape {} overflows", to_string(array.shape)));
    }
  }
  return is_empty ? 0 : bytes / loaded_size * array.type->bytes;
}

Tensor read_array(const Input& input, const StoredArray& array, std::string_view subject,
                  const LoadOptions& options) {
  const StoredType& type = *array.type;
  const Tensor host = empty(array.shape, {.dtype = type.dtype, .device = Device()});
  const std::span bytes(static_cast<std::uint8_t*>(host.data_ptr()), byte_count(input, array));
  input.read(array.offset, bytes.size(), bytes.data());
  if (array.big_endian) {
    for (auto element = bytes.begin(); element != bytes.end(); element += type.bytes)
      std::reverse(element, element + type.bytes);
  }
  if (type.dtype == bool_) {
    // Kernels rely on a bool being 0 or 1.
    for (std::uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  if (type.bytes != element_size(type.dtype)) widen_stored(type, bytes.data(), host.numel());
  if (type.safetensors_code == "U64") check_below_sign_bit(input, subject, host);
  return host.to(options.device ? *options.device : default_device());
}

}  // namespace kiln::io
