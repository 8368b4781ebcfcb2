#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "kiln/device.h"
#include "kiln/dims.h"
#include "kiln/dtype.h"
#include "kiln/error.h"
#include "kiln/scalar.h"

namespace kiln {

/// The operation that an error names: "mul", "mul_".
using OpName = std::string_view;

[[noreturn]] void throw_error(OpName op, fmt::string_view format, fmt::format_args arguments);

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_same_v<T, Dims> || std::is_same_v<T, DType> || std::is_same_v<T, Device> ||
                std::is_same_v<T, Scalar>) {
    return to_string(value);
  } else {
    return value;
  }
}

template <class... Arguments>
[[noreturn]] void fail_with(OpName op, fmt::string_view format, const Arguments&... arguments) {
  throw_error(op, format, fmt::make_format_args(arguments...));
}

}  // namespace detail

/// Throws "op: message". The message is a fmt string, whose arguments may be shapes, dtypes, devices and
/// numbers.
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(OpName op, const char* format,
                                                 const Arguments&... arguments) {
  detail::fail_with(op, format, detail::printable(arguments)...);
}

}  // namespace kiln
