#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

constexpr std::int64_t int64_min = std::numeric_limits<std::int64_t>::min();

struct BinaryCase {
  std::string name;
  std::function<Tensor(const Tensor&, const Tensor&)> function;
  std::function<Tensor(const Tensor&, const Tensor&)> method;
  std::function<Tensor(const Tensor&, const Tensor&)> in_place;
  Number (*reference)(Number, Number);
  DType input;
  DType output;
};

// Nothing but a macro can turn one name into the function, the method and its in-place form.
#define BINARY(name, formula, input, output)                                 \
  BinaryCase {                                                               \
#name, [](const Tensor& a, const Tensor& b) { return name(a, b); },        \
        [](const Tensor& a, const Tensor& b) { return a.name(b); },            \
        [](const Tensor& a, const Tensor& b) { return a.name##_(b); },         \
        [](Number a, Number b) -> Number { return formula; }, (input), (output) \
  }

Number python_remainder(Number a, Number b) {
  const Number rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

std::int64_t whole(Number value) { return static_cast<std::int64_t>(value); }

std::vector<BinaryCase> binary_cases() {
  return {
      BINARY(add, a + b, float32, float32),
      BINARY(sub, a - b, float32, float32),
      BINARY(mul, (a * b), float32, float32),
      BINARY(div, a / b, float32, float32),
      BINARY(remainder, python_remainder(a, b), float32, float32),
      BINARY(fmod, std::fmod(a, b), float32, float32),
      BINARY(pow, std::pow(a, b), float32, float32),
      BINARY(atan2, std::atan2(a, b), float32, float32),
      BINARY(eq, a == b, float32, bool_),
      BINARY(ne, a != b, float32, bool_),
      BINARY(lt, a < b, float32, bool_),
      BINARY(le, a <= b, float32, bool_),
      BINARY(gt, a > b, float32, bool_),
      BINARY(ge, a >= b, float32, bool_),
      BINARY(logical_and, a != 0 && b != 0, bool_, bool_),
      BINARY(logical_or, a != 0 || b != 0, bool_, bool_),
      BINARY(logical_xor, (a != 0) != (b != 0), float32, bool_),
      BINARY(bitwise_and, whole(a) & whole(b), int32, int32),
      BINARY(bitwise_or, whole(a) | whole(b), int32, int32),
      BINARY(bitwise_xor, whole(a) ^ whole(b), int32, int32),
      BINARY(floor_divide, std::floor(a / b), int32, int32),
      BINARY(remainder, python_remainder(a, b), int32, int32),
      BINARY(fmod, std::fmod(a, b), int32, int32),
      BINARY(mul, (a * b), int8, int8),
      BINARY(sub, a - b, uint8, uint8),
      BINARY(add, a + b, bool_, bool_),
      BINARY(mul, (a * b), bfloat16, bfloat16),
  };
}

std::vector<Number> interesting_values(DType dtype) {
  if (dtype == bool_) return {0, 1};
  if (is_floating_point(dtype)) return {0.0, -0.0, 0.375, 1, -1, 2, -3, 7.5, -7.5, inf, -inf, not_a_number};
  std::vector<Number> values;
  for (const int value : {1, -1, 2, 3, -3, 7, -7, 100, -128}) values.push_back(stored_as(dtype, value));
  return values;
}

TEST_CASE("each binary operation matches a plain formula on every pair of interesting values") {
  for (const BinaryCase& binary : binary_cases()) {
    INFO(binary.name, " of ", binary.input);
    const std::vector<Number> values = interesting_values(binary.input);
    const Dims shape = values.size() * values.size();
    Array left{shape, binary.input, {}};
    Array right = left;
    Array expected{shape, binary.output, {}};
    for (const Number a : values) {
      for (const Number b : values) {
        left.values.push_back(a);
        right.values.push_back(b);
        expected.values.push_back(binary.reference(a, b));
      }
    }
    const Tensor a = make(left);
    const Tensor b = make(right);
    expect_array(binary.function(a, b), expected);
    expect_array(binary.method(a, b), expected);

    CHECK(binary.in_place(a, b).is_same(a));
    expected.dtype = binary.input;
    expect_array(a, expected);
    expect_array(b, right, exact);
    CHECK(guards_intact(a));
  }
}

TEST_CASE("operators mean what they mean in Python") {
  const Tensor a = tensor({7.0, -7.0, 2.0});
  const Tensor b = tensor({2.0, 2.0, 2.0});
  expect_values((a + b) * b - a / b, {14.5, -6.5, 7});
  expect_values(a % b, {1, 1, 0});
  expect_values(10 - a, {3, 17, 8});
  expect_values(14 / a, {2, -2, 7});
  expect_values(((a < b) | (a > b)) ^ ((a <= b) & (a >= b)), {true, true, true});
  expect_values(a == b, {false, false, true});
  expect_values(a != b, {true, true, false});

  a += b;
  a *= b;
  a -= b;
  a /= b;
  a %= tensor({5.0, 5.0, 5.0});
  expect_values(a, {3, 4, 3});

  const auto ints = [](const NestedList& values) { return tensor(values, {.dtype = int32}); };
  const Tensor bits = ints({12, 10});
  bits &= ints({6, 6});
  bits |= ints({1, 1});
  bits ^= ints({7, 8});
  expect_values(bits, {2, 11});
}

TEST_CASE("alpha scales the second operand") {
  const Tensor a = tensor({1.0, 2.0});
  const Tensor b = tensor({10.0, 20.0});
  expect_values(add(a, b, {.alpha = 0.5}), {6, 12});
  expect_values(sub(a, b, {.alpha = 2}), {-19, -38});
  expect_values(a.add_(b, {.alpha = -1}), {-9, -18});
  CHECK_ERROR(tensor({1}).add(tensor({1}), {.alpha = 0.5}), "add", "float", "int64");
}

TEST_CASE("division rounds as its mode says") {
  const Tensor a = tensor({7, -7, 7, -7}, {.dtype = int32});
  const Tensor b = tensor({2, 2, -2, -2}, {.dtype = int32});
  expect_values(a / b, {3.5, -3.5, -3.5, 3.5});
  expect_values(div(a, b, {.rounding_mode = "trunc"}), {3, -3, -3, 3});
  expect_values(div(a, b, {.rounding_mode = "floor"}), {3, -4, -4, 3});
  CHECK_ERROR(div(a, b, {.rounding_mode = "ceil"}), "div", "ceil");

  // 1 / 0.1f rounds up to 10, but 0.1f goes into 1 only nine times.
  const Tensor x = tensor({1.0, -7.5, 1.0, -1.0, 0.0});
  const Tensor y = tensor({0.1, 2.0, 0.0, inf, 0.0});
  expect_values(floor_divide(x, y), {9, -4, inf, -1, not_a_number});
  expect_values(x.div_(y, {.rounding_mode = "trunc"}), {10, -3, inf, 0, not_a_number});
}

TEST_CASE("integer division by zero is an error, and the device stays usable") {
  const Tensor a = tensor({4, 5, 6}, {.dtype = int32});
  const Tensor b = tensor({2, 0, 3}, {.dtype = int32});
  CHECK_ERROR(floor_divide(a, b), "floor_divide", "zero");
  CHECK_ERROR(remainder(a, b), "remainder", "zero");
  CHECK_ERROR(fmod(a, b), "fmod", "zero");
  CHECK_ERROR(div(a, b, {.rounding_mode = "trunc"}), "div", "zero");
  CHECK_ERROR(a % 0, "remainder", "zero");
  expect_values(a / b, {2.0, inf, 2.0});
  expect_values(floor_divide(b, a), {0, 0, 0});
  synchronize();
}

TEST_CASE("the padding of a vector's tail is never taken for a zero divisor") {
  for (int count = 1; count < 40; ++count) {
    const Tensor threes = make({{count}, int32, std::vector<Number>(count, 3)});
    expect_array(floor_divide(threes, threes), {{count}, int32, std::vector<Number>(count, 1)});
  }
  synchronize();
}

TEST_CASE("the most negative integer divided by minus one wraps") {
  for (const DType dtype : {int32, int64}) {
    const std::int64_t lowest = dtype == int32 ? std::numeric_limits<std::int32_t>::min() : int64_min;
    const Tensor a = tensor({lowest, 6}, {.dtype = dtype});
    const Tensor b = tensor({-1, -1}, {.dtype = dtype});
    expect_values(floor_divide(a, b), {lowest, -6});
    expect_values(div(a, b, {.rounding_mode = "trunc"}), {lowest, -6});
    expect_values(remainder(a, b), {0, 0});
    expect_values(fmod(a, b), {0, 0});
  }
}

TEST_CASE("int64 arithmetic never passes through a float") {
  const std::int64_t big = (std::int64_t{1} << 62) + 1;
  const Tensor a = tensor({big, big - 1});
  expect_values(a + 2, {big + 2, big + 1});
  expect_values(a == big, {true, false});
  expect_values(a * 2, {int64_min + 2, int64_min});
  expect_values(pow(tensor({3, -3, 0, 2, -1, 1}), tensor({39, 3, 0, -1, -3, -5})),
                {4052555153018976267, -27, 1, 0, -1, 1});
}

TEST_CASE("pow takes a number on either side") {
  const Tensor x = tensor({4.0, 0.25, 0.0, -2.0});
  expect_values(x.pow(2), {16, 0.0625, 0, 4});
  expect_values(x.pow(0.5), {2, 0.5, 0, not_a_number});
  expect_values(x.pow(-1), {0.25, 4, inf, -0.5});
  expect_values(x.pow(0), {1, 1, 1, 1});
  expect_values(pow(16, x), {65536, 2, 1, 1.0 / 256});
  CHECK_ERROR(tensor({2, 3}).pow(-1), "pow", "negative");
}

TEST_CASE("maximum and minimum propagate NaN from either side") {
  const Tensor a = tensor({1.0, not_a_number, 3.0, -inf});
  const Tensor b = tensor({2.0, 0.0, not_a_number, 5.0});
  for (const Tensor& greater : {maximum(a, b), a.maximum(b), max(a, b)}) {
    expect_values(greater, {2, not_a_number, not_a_number, 5});
  }
  for (const Tensor& lesser : {minimum(a, b), a.minimum(b), min(a, b)}) {
    expect_values(lesser, {1, not_a_number, not_a_number, -inf});
  }
}

TEST_CASE("binary operations refuse dtypes and shapes that make no sense, empty or not") {
  CHECK_ERROR(empty({2, 3}) + empty({4}), "add", "[2, 3]", "[4]");
  CHECK_ERROR(empty({0, 3}) * empty({0, 4}), "mul", "[0, 3]", "[0, 4]");
  CHECK_ERROR(empty({0}) & empty({0}), "bitwise_and", "float32");
  CHECK_ERROR(tensor({true}) - tensor({true}), "sub", "bool");
  CHECK_ERROR(empty({2}) + Tensor(), "add", "undefined");
}

TEST_CASE("the registry runs operations by name") {
  const Tensor a = tensor({1.0, 2.0});
  expect_values(call("mul", {a, a}), {1, 4});
  CHECK(call("neg_", {a}).is_same(a));
  expect_values(a, {-1, -2});
  CHECK_ERROR(call("multiply_twice", {a}), "multiply_twice");
  CHECK_ERROR(call("mul", {a}), "mul", "2");

  std::string_view previous;
  for (const OperationInfo& info : elementwise_operations()) {
    CHECK(previous < info.name);
    previous = info.name;
  }
  CHECK(!previous.empty());
}

}  // namespace
}  // namespace kiln::test
