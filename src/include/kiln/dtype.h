#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

#include "kiln/api.h"

namespace kiln {

/// The type of a tensor's elements. The names are also in `kiln` itself: `kiln::float32`.
enum class DType : std::uint8_t {
  bool_,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64
};

inline constexpr DType bool_ = DType::bool_;
inline constexpr DType uint8 = DType::uint8;
inline constexpr DType int8 = DType::int8;
inline constexpr DType int16 = DType::int16;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType float16 = DType::float16;
inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;

inline constexpr DType all_dtypes[] = {bool_, uint8,   int8,     int16,   int32,
                                       int64, float16, bfloat16, float32, float64};

constexpr bool is_floating_point(DType dtype) { return dtype >= float16 && dtype <= float64; }

/// Bytes in one element.
constexpr int element_size(DType dtype) {
  constexpr int sizes[] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[static_cast<int>(dtype)];
}

/// The dtype that holds a C++ `T`.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8 && (std::is_signed_v<T> || sizeof(T) == 1),
                "kiln has no dtype for this type: use bool, uint8_t, a signed integer, float or double");
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return bool_;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? float32 : float64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? int8 : uint8;
  if (sizeof(T) == 2) return int16;
  return sizeof(T) == 4 ? int32 : int64;
}

/// PyTorch's name without the prefix: "bool", "float32".
KILN_API std::string_view to_string(DType dtype);
/// The dtype that `to_string` gives this name, if any.
KILN_API std::optional<DType> parse_dtype(std::string_view name);
/// The smallest dtype that holds both.
KILN_API DType promote_types(DType a, DType b);
/// Whether an in-place operation may store `from` in `to`: never a float in an integer, or either in a bool.
KILN_API bool can_cast(DType from, DType to);

KILN_API std::ostream& operator<<(std::ostream& out, DType dtype);

}  // namespace kiln
