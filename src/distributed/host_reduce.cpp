#include "distributed/host_reduce.h"

#include <algorithm>
#include <type_traits>

#include "core/errors.h"

namespace kiln::distributed {
namespace {

using Parts = std::span<const std::byte* const>;

/// `last` is applied to each finished element.
template <class T, class Combine, class Last>
void fold(Parts parts, T* result, std::size_t count, Combine combine, Last last) {
  // Partial results stay in the first-level cache, and out of `result`, which may be a part not yet read.
  constexpr std::size_t block = 1024;
  T partial[block];
  for (std::size_t start = 0; start < count; start += block) {
    const std::size_t length = std::min(block, count - start);
    const auto part = [&](std::size_t index) { return reinterpret_cast<const T*>(parts[index]) + start; };
    const T* left = part(0);
    for (std::size_t index = 1; index + 1 < parts.size(); ++index) {
      const T* right = part(index);
#pragma omp simd
      for (std::size_t i = 0; i < length; ++i) partial[i] = combine(left[i], right[i]);
      left = partial;
    }
    const T* right = part(parts.size() - 1);
#pragma omp simd
    for (std::size_t i = 0; i < length; ++i) result[start + i] = last(combine(left[i], right[i]));
  }
}

template <class T>
T add(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) + static_cast<std::make_unsigned_t<T>>(b));
  } else {
    return a + b;
  }
}

template <class T>
bool is_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) return __builtin_isnan(value);
  return false;
}

template <class T>
void reduce_as(Parts parts, std::byte* result, std::size_t bytes, ReduceOp op) {
  const auto run = [&](auto combine, auto last) {
    fold(parts, reinterpret_cast<T*>(result), bytes / sizeof(T), combine, last);
  };
  const auto sum = [](T a, T b) { return add(a, b); };
  const auto same = [](T value) { return value; };
  if (op == ReduceOp::sum) return run(sum, same);
  if (op == ReduceOp::min) return run([](T a, T b) { return a < b || is_nan(a) ? a : b; }, same);
  if (op == ReduceOp::max) return run([](T a, T b) { return a > b || is_nan(a) ? a : b; }, same);
  if constexpr (std::is_floating_point_v<T>)
    run(sum, [ranks = static_cast<T>(parts.size())](T total) { return total / ranks; });
}

}  // namespace

void reduce_on_host(Parts parts, std::byte* result, std::size_t bytes, DType dtype, ReduceOp op) {
  switch (dtype) {
    case bool_:
    case uint8:
      return reduce_as<std::uint8_t>(parts, result, bytes, op);
    case int8:
      return reduce_as<std::int8_t>(parts, result, bytes, op);
    case int16:
      return reduce_as<std::int16_t>(parts, result, bytes, op);
    case int32:
      return reduce_as<std::int32_t>(parts, result, bytes, op);
    case int64:
      return reduce_as<std::int64_t>(parts, result, bytes, op);
    case float32:
      return reduce_as<float>(parts, result, bytes, op);
    case float64:
      return reduce_as<double>(parts, result, bytes, op);
    default:
      fail("reduce", "{} must be widened first", dtype);
  }
}

}  // namespace kiln::distributed
