#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>

#include "kiln/tensor.h"

namespace kiln {

/// What goes in `a.index({...})`. `using namespace kiln::indexing;` brings in these names alone.
inline namespace indexing {

struct EllipsisType {};

/// A new dimension of size 1, or an open end of a slice.
inline constexpr std::nullopt_t None = std::nullopt;
/// All the dimensions that the other indices leave.
inline constexpr EllipsisType Ellipsis{};

/// Python's `start:stop:step`.
struct Slice {
  explicit Slice(std::optional<std::int64_t> first = {}, std::optional<std::int64_t> end = {},
                 std::optional<std::int64_t> stride = {})
      : start(first), stop(end), step(stride) {}

  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::optional<std::int64_t> step;
};

}  // namespace indexing

/// One item between Python's square brackets.
class Index {
 public:
  enum class Kind : std::uint8_t { none, ellipsis, integer, boolean, slice, tensor };

  Index(std::nullopt_t /*none*/) : kind_(Kind::none) {}
  Index(EllipsisType /*ellipsis*/) : kind_(Kind::ellipsis) {}
  template <std::integral T>
  Index(T value)
      : kind_(std::same_as<T, bool> ? Kind::boolean : Kind::integer),
        integer_(static_cast<std::int64_t>(value)) {}
  Index(Slice slice) : kind_(Kind::slice), slice_(slice) {}
  /// Integer positions or a bool mask.
  Index(Tensor tensor) : kind_(Kind::tensor), tensor_(std::move(tensor)) {}

  Kind kind() const { return kind_; }
  /// The value of an integer or a boolean.
  std::int64_t integer() const { return integer_; }
  const Slice& slice() const { return slice_; }
  const Tensor& tensor() const { return tensor_; }

 private:
  Kind kind_;
  std::int64_t integer_ = 0;
  Slice slice_;
  Tensor tensor_;
};

}  // namespace kiln
