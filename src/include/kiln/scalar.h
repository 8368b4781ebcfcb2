#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/api.h"
#include "kiln/dtype.h"

namespace kiln {

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

/// A number as Python has it: a bool, an integer or a float. Its kind, not its width, decides promotion.
class KILN_API Scalar {
 public:
  constexpr Scalar() = default;
  template <Arithmetic T>
  constexpr Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      dtype_ = float64;
      real_ = static_cast<double>(value);
    } else {
      dtype_ = std::is_same_v<T, bool> ? bool_ : int64;
      integer_ = static_cast<std::int64_t>(+value);
      if (std::is_unsigned_v<T> && integer_ < 0) throw_too_large(static_cast<std::uint64_t>(+value));
    }
  }

  /// `bool_`, `int64` or `float64`.
  constexpr DType dtype() const { return dtype_; }
  constexpr bool is_bool() const { return dtype_ == bool_; }
  constexpr bool is_floating_point() const { return dtype_ == float64; }

  /// The value as a `T`. Throws when `T` is an integer type that cannot hold it.
  template <Arithmetic T>
  T to() const {
    if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) {
      return is_floating_point() ? static_cast<T>(real_) : static_cast<T>(integer_);
    } else {
      return static_cast<T>(to_integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    }
  }

 private:
  std::int64_t to_integer(std::int64_t lowest, std::uint64_t highest) const;
  [[noreturn]] static void throw_too_large(std::uint64_t value);

  DType dtype_ = int64;
  union {
    std::int64_t integer_ = 0;
    double real_;
  };
};

/// As Python writes it: "True", "3", "2.5".
KILN_API std::string to_string(Scalar value);
KILN_API std::ostream& operator<<(std::ostream& out, Scalar value);

/// A number, or lists of numbers nested to any depth: what `tensor` takes and `tolist` returns.
class NestedList {
 public:
  NestedList() = default;
  template <Arithmetic T>
  NestedList(T value) : is_list_(false), value_(value) {}
  NestedList(Scalar value) : is_list_(false), value_(value) {}
  NestedList(std::initializer_list<NestedList> items) : items_(items) {}
  explicit NestedList(std::vector<NestedList> items) : items_(std::move(items)) {}

  bool is_list() const { return is_list_; }
  /// The number, when this is not a list.
  Scalar value() const { return value_; }
  const std::vector<NestedList>& items() const { return items_; }

 private:
  bool is_list_ = true;
  Scalar value_;
  std::vector<NestedList> items_;
};

}  // namespace kiln
