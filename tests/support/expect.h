#pragma once

// Assertions about tensors. They are functions because doctest's macros are slow to compile.

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "kiln/tensor.h"
#include "support/array.h"

namespace kiln::test {

/// The caller's line, for a failure's message.
struct Where {
  explicit Where(const char* path = __builtin_FILE(), int number = __builtin_LINE())
      : file(path), line(number) {}

  const char* file;
  int line;
};

/// Allows a difference of `absolute + relative * |expected|`. NaN always matches NaN.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

inline constexpr Tolerance exact{};
/// A few units in the last place; exact for integers.
Tolerance usual_tolerance(DType dtype);

/// Fails the test unless `problem` is empty.
void report(const std::string& problem, Where where = Where());

/// Same shape, dtype and values.
void expect_equal(const Tensor& actual, const Tensor& expected, Where where = Where());
void expect_close(const Tensor& actual, const Tensor& expected, std::optional<Tolerance> tolerance = {},
                  Where where = Where());
void expect_array(const Tensor& actual, const Array& expected, std::optional<Tolerance> tolerance = {},
                  Where where = Where());
/// The shape and values of a number or nested lists, whatever the dtype: `expect_values(t, {{1, 2}, {3,
/// 4}})`.
void expect_values(const Tensor& actual, const NestedList& expected, std::optional<Tolerance> tolerance = {},
                   Where where = Where());
void expect_shape(const Tensor& actual, const Dims& shape, Where where = Where());
void expect_layout(const Tensor& actual, const Dims& shape, const Dims& strides, Where where = Where());
void expect_dtype(const Tensor& actual, DType dtype, Where where = Where());

/// `work`, or the synchronisation after it, throws a `kiln::Error` whose message has all these words.
void expect_error(const std::function<void()>& work, std::initializer_list<std::string_view> words,
                  Where where = Where());

}  // namespace kiln::test

/// `CHECK_ERROR(a.mul_(b), "mul_", "[0, 4]")`. Put an expression with commas outside parentheses in
/// parentheses.
#define CHECK_ERROR(expression, ...) \
  ::kiln::test::expect_error([&] { static_cast<void>(expression); }, {__VA_ARGS__})
