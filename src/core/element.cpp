#include "core/element.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace kiln {
namespace {

template <class T>
T read_as(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void write_as(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

double half_to_double(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

std::uint16_t float_to_half(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520.0F) return sign | 0x7c00;
  const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
  // A significand that rounds up to 2048 carries into the exponent, which is what the format wants.
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + significand);
}

std::uint16_t float_to_bfloat(float value) {
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

std::int64_t to_int64(Scalar value) {
  const bool is_convertible = !value.is_floating_point() || std::fabs(value.to<double>()) < 0x1p63;
  return is_convertible ? value.to<std::int64_t>() : std::numeric_limits<std::int64_t>::min();
}

bool fits(Scalar value, DType dtype) {
  if (dtype == bool_) return true;
  const auto real = value.to<double>();
  if (is_floating_point(dtype)) return !std::isfinite(real) || std::fabs(real) <= largest_finite(dtype);
  if (dtype == int64) return !value.is_floating_point() || (real >= -0x1p63 && real < 0x1p63);
  if (dtype == uint8) return real <= 255 && real >= (value.is_floating_point() ? 0 : -255);
  const auto bound = static_cast<double>(std::int64_t{1} << (8 * element_size(dtype) - 1));
  return real >= -bound && real <= bound - 1;
}

}  // namespace

Scalar read_element(const void* address, DType dtype) {
  switch (dtype) {
    case bool_:
      return read_as<std::uint8_t>(address) != 0;
    case uint8:
      return read_as<std::uint8_t>(address);
    case int8:
      return read_as<std::int8_t>(address);
    case int16:
      return read_as<std::int16_t>(address);
    case int32:
      return read_as<std::int32_t>(address);
    case int64:
      return read_as<std::int64_t>(address);
    case float16:
      return half_to_double(read_as<std::uint16_t>(address));
    case bfloat16:
      return std::bit_cast<float>(std::uint32_t{read_as<std::uint16_t>(address)} << 16);
    case float32:
      return read_as<float>(address);
    case float64:
      break;
  }
  return read_as<double>(address);
}

void write_element(void* address, DType dtype, Scalar value) {
  switch (dtype) {
    case bool_:
      return write_as(address, value.to<bool>());
    case uint8:
    case int8:
      return write_as(address, static_cast<std::uint8_t>(to_int64(value)));
    case int16:
      return write_as(address, static_cast<std::int16_t>(to_int64(value)));
    case int32:
      return write_as(address, static_cast<std::int32_t>(to_int64(value)));
    case int64:
      return write_as(address, to_int64(value));
    case float16:
      return write_as(address, float_to_half(value.to<float>()));
    case bfloat16:
      return write_as(address, float_to_bfloat(value.to<float>()));
    case float32:
      return write_as(address, value.to<float>());
    case float64:
      return write_as(address, value.to<double>());
  }
}

void check_fits(OpName op, Scalar value, DType dtype) {
  if (!fits(value, dtype)) fail(op, "the value {} cannot be converted to {} without overflow", value, dtype);
}

double largest_finite(DType dtype) {
  if (dtype == float16) return 65504;
  if (dtype == bfloat16) return 0x1.fep127;
  return dtype == float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

}  // namespace kiln
