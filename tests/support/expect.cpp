#include "support/expect.h"

#include <doctest/doctest.h>

#include <cmath>
#include <sstream>

#include "kiln/error.h"

namespace kiln::test {
namespace {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.precision(19);
  (out << ... << parts);
  return out.str();
}

template <class Value>
std::string mismatch(std::string_view what, const Value& actual, const Value& expected) {
  return actual == expected ? "" : text(what, " is ", actual, ", expected ", expected, ". ");
}

bool matches(Number actual, Number expected, Tolerance tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
}

std::string compare(const Tensor& tensor, const Array& expected, Tolerance tolerance) {
  if (!tensor.defined()) return "the tensor is undefined";
  const Array actual = read(tensor);
  std::string problem = mismatch("the shape", actual.shape, expected.shape) +
                        mismatch("the dtype", actual.dtype, expected.dtype);
  if (!problem.empty()) return problem;

  std::size_t wrong = 0;
  Dims position = Dims::filled(actual.shape.size(), 0);
  for (std::size_t i = 0; i < actual.values.size(); ++i, advance(position, actual.shape)) {
    const Number wanted = stored_as(expected.dtype, expected.values.at(i));
    if (matches(actual.values[i], wanted, tolerance)) continue;
    if (++wrong <= 3) problem += text("\n  at ", position, ": ", actual.values[i], ", expected ", wanted);
  }
  if (wrong == 0) return "";
  return text(wrong, " of ", actual.values.size(), " elements differ in ", actual.dtype, actual.shape,
              problem);
}

void flatten(const NestedList& list, int depth, Array& array) {
  if (!list.is_list()) {
    const Scalar value = list.value();
    array.values.push_back(value.is_floating_point() ? Number(value.to<double>()) : value.to<std::int64_t>());
    return;
  }
  if (depth == array.shape.size()) array.shape.push_back(static_cast<std::int64_t>(list.items().size()));
  for (const NestedList& item : list.items()) flatten(item, depth + 1, array);
}

}  // namespace

Tolerance usual_tolerance(DType dtype) {
  if (dtype == float64) return {1e-13, 1e-14};
  if (dtype == float32) return {2e-6, 1e-6};
  if (dtype == float16) return {1e-3, 1e-5};
  if (dtype == bfloat16) return {8e-3, 1e-5};
  return exact;
}

void report(const std::string& problem, Where where) {
  CHECK_MESSAGE(problem.empty(), text(where.file, ":", where.line, ": ", problem));
}

void expect_equal(const Tensor& actual, const Tensor& expected, Where where) {
  expect_close(actual, expected, exact, where);
}

void expect_close(const Tensor& actual, const Tensor& expected, std::optional<Tolerance> tolerance,
                  Where where) {
  expect_array(actual, read(expected), tolerance, where);
}

void expect_array(const Tensor& actual, const Array& expected, std::optional<Tolerance> tolerance,
                  Where where) {
  report(compare(actual, expected, tolerance.value_or(usual_tolerance(expected.dtype))), where);
}

void expect_values(const Tensor& actual, const NestedList& expected, std::optional<Tolerance> tolerance,
                   Where where) {
  Array array{{}, actual.defined() ? actual.dtype() : float32, {}};
  flatten(expected, 0, array);
  // Otherwise 2.5 would be truncated to match an integer result.
  for (const Number value : array.values) {
    if (!is_floating_point(array.dtype) &&
        (!std::isfinite(value) || stored_as(array.dtype, value) != value)) {
      return report(text("the dtype is ", array.dtype, ", which cannot hold ", value), where);
    }
  }
  expect_array(actual, array, tolerance, where);
}

void expect_shape(const Tensor& actual, const Dims& shape, Where where) {
  report(mismatch("the shape", actual.shape(), shape), where);
}

void expect_layout(const Tensor& actual, const Dims& shape, const Dims& strides, Where where) {
  report(mismatch("the shape", actual.shape(), shape) + mismatch("the stride", actual.stride(), strides),
         where);
}

void expect_dtype(const Tensor& actual, DType dtype, Where where) {
  report(mismatch("the dtype", actual.dtype(), dtype), where);
}

void expect_error(const std::function<void()>& work, std::initializer_list<std::string_view> words,
                  Where where) {
  std::string problem = "nothing was thrown";
  try {
    work();
    synchronize();
  } catch (const Error& error) {
    problem.clear();
    const std::string_view message = error.what();
    for (const std::string_view word : words) {
      if (message.find(word) == std::string_view::npos) problem = text("no '", word, "' in: ", message);
    }
  }
  report(problem, where);
}

}  // namespace kiln::test
