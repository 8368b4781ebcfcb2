// Elementwise kernels against a plain loop, over every kind of layout. A few operations stand for all, since
// the loop round a formula does not depend on the formula.

#include <algorithm>

#include "support/testing.h"

namespace kiln::test {
namespace {

Array combined(const Dims& shape, DType dtype, const std::function<Number(const Dims&)>& element) {
  Array result{shape, dtype, std::vector<Number>(count_of(shape))};
  Dims position = Dims::filled(shape.size(), 0);
  for (Number& value : result.values) {
    value = element(position);
    advance(position, shape);
  }
  return result;
}

/// Subtracts into a new tensor, then in place between guard bytes.
void check_subtraction(const Array& a, const Layout& a_layout, const Array& b, const Layout& b_layout) {
  INFO(a.dtype, a.shape, a_layout.strides, a_layout.offset, " - ", b.dtype, b.shape, b_layout.strides,
       b_layout.offset);
  const Array expected = combined(a.shape, a.dtype, [&](const Dims& at) { return a.at(at) - b.at(at); });
  const Tensor x = make(a, a_layout);
  const Tensor y = make(b, b_layout);
  expect_array(x - y, expected, exact);
  expect_array(x.sub_(y), expected, exact);
  CHECK(guards_intact(x));
}

void check_random_subtractions(Random& random, int rounds, DType left, DType right, int most_dims) {
  for (int round = 0; round < rounds; ++round) {
    const Array a = random.array(random.shape(most_dims), left);
    const Array b = random.array(random.broadcastable_to(a.shape), right);
    const Layout a_layout = random.layout(a.shape);
    check_subtraction(a, a_layout, b, random.layout(b.shape));
  }
}

Layout column_major(const Dims& shape) {
  Dims reversed = shape;
  std::reverse(reversed.begin(), reversed.end());
  Layout layout = row_major(reversed);
  std::reverse(layout.strides.begin(), layout.strides.end());
  return layout;
}

TEST_CASE("subtraction is right for random shapes, strides, offsets and broadcasts") {
  Random random(1);
  check_random_subtractions(random, 500, float32, float32, 6);
}

TEST_CASE("operands of different widths are right in random layouts") {
  Random random(2);
  check_random_subtractions(random, 40, float64, int8, 2);
  check_random_subtractions(random, 40, float16, uint8, 2);
}

TEST_CASE("the general kernel serves every layout and dtype") {
  const GeneralKernelsGuard general;
  Random random(3);
  check_random_subtractions(random, 200, float32, float32, max_rank);
  for (const DType dtype : all_dtypes) {
    if (dtype != bool_) check_random_subtractions(random, 15, dtype, dtype, 5);
  }
}

TEST_CASE("three operands broadcast against each other") {
  Random random(4);
  for (int round = 0; round < 110; ++round) {
    std::optional<GeneralKernelsGuard> general;
    if (round >= 15) general.emplace();
    const Dims shape = random.shape(4, 500);
    const Array mask = random.array(random.broadcastable_to(shape), bool_);
    const Array a = random.array(random.broadcastable_to(shape));
    const Array b = random.array(shape);
    INFO(mask.shape, a.shape, b.shape);
    const Tensors operands{random.place(mask), random.place(a), random.place(b)};
    expect_array(where(operands[0], operands[1], operands[2]),
                 combined(shape, float32, [&](const Dims& at) { return (mask.at(at) != 0 ? a : b).at(at); }),
                 exact);
  }
}

TEST_CASE("every length and misalignment of a dense run has its tail handled") {
  Random random(5);
  for (const DType dtype : {float32, uint8, bfloat16}) {
    for (int length = 1; length <= 135; ++length) {
      const Array a = random.array({length}, dtype);
      const Array b = random.array({length}, dtype);
      check_subtraction(a, {{1}, 0}, b, {{1}, 0});
      check_subtraction(a, {{1}, length % 5}, b, {{1}, length % 3});
    }
  }
}

TEST_CASE("transposed operands are right at the edges of tiles") {
  Random random(6);
  for (const Dims& shape : {Dims{64, 64}, Dims{65, 63}, Dims{31, 200}, Dims{129, 33}, Dims{2, 500},
                            Dims{500, 3}, Dims{33, 3, 70}, Dims{17, 2, 3, 66}}) {
    const Array a = random.array(shape);
    const Array b = random.array(shape);
    check_subtraction(a, row_major(shape), b, column_major(shape));
    check_subtraction(a, column_major(shape), b, row_major(shape));
    for (const DType dtype : {uint8, float16, float32, float64}) {
      const Array source = random.array(shape, dtype, {0, 250});
      const Tensor target = random.dense(shape, dtype);
      expect_array(target.copy_(make(source, column_major(shape))), source, exact);
      CHECK(guards_intact(target));
    }
  }
}

TEST_CASE("work that is split over threads or blocks covers each element once") {
  Random random(7);
  const Dims shape = on_cuda() ? Dims{131, 257} : Dims{523, 1031};
  const Array a = random.array(shape);
  const Array b = random.array(shape);
  const Layout padded{{shape[1] + 3, 1}, 1};
  check_subtraction(a, row_major(shape), b, row_major(shape));
  check_subtraction(a, padded, b, column_major(shape));
  check_subtraction(a, padded, random.array({shape[0], 1}), {{1, 1}});
  check_subtraction(a, row_major(shape), random.array({shape[1]}), {{1}});
  const GeneralKernelsGuard general;
  check_subtraction(a, padded, b, column_major(shape));
}

TEST_CASE("many short runs are right, whichever operands follow each other in memory") {
  Random random(9);
  for (const DType dtype : {float32, float16}) {
    for (const std::int64_t length : {2, 3, 7, 12, 20, 100}) {
      const std::int64_t rows = (on_cuda() ? 300 : 9000) / length;
      const Array a = random.array({3, rows, length}, dtype);
      for (const Layout& layout : {row_major(a.shape), Layout{{rows * (length + 1) + 2, length + 1, 1}, 1}}) {
        for (const Dims& shape : {Dims{length}, Dims{rows, 1}, Dims{3, 1, length}})
          check_subtraction(a, layout, random.array(shape, dtype), row_major(shape));
      }
    }
  }
  // A few runs, again and again, as in a channels-last group norm.
  const Array a = random.array({2, on_cuda() ? 9 : 100, 32, 4});
  check_subtraction(a, row_major(a.shape), random.array({2, 1, 32, 1}), row_major({2, 1, 32, 1}));
}

TEST_CASE("a copy is right for short runs, small strides and reversed rows") {
  Random random(10);
  for (const DType dtype : {float32, bfloat16}) {
    for (const std::int64_t length : {2, 3, 4, 5, 77}) {
      const Array a = random.array({9, length}, dtype);
      for (const std::int64_t stride : {1, 2, 3, 4}) {
        const Tensor target = random.dense(a.shape, dtype);
        expect_array(target.copy_(make(a, {{length * stride + 1, stride}, 1})), a, exact);
        CHECK(guards_intact(target));
      }
      const auto mirrored = [&](const Dims& at) { return a.at({at[0], length - 1 - at[1]}); };
      expect_array(make(a).flip(1), combined(a.shape, dtype, mirrored), exact);
    }
  }
}

TEST_CASE("a costly function works in place on runs that end within a vector") {
  Random random(11);
  for (const std::int64_t length : {3, 9, 10, 15, 17, 31, 45, 131}) {
    const Array array = random.array({on_cuda() ? 5 : 70, length});
    const Tensor x = make(array, {{length + 2, 1}, 1});
    expect_equal(silu(x, true), silu(make(array)));
    CHECK(guards_intact(x));
  }
}

TEST_CASE("an element's result has the same bits wherever it stands") {
  using Operation = Tensor (*)(const Tensor&);
  const Operation with_contraction = [](const Tensor& x) { return addcmul(x, x, x, {.value = 0.3}); };
  const Operation with_two_arguments = [](const Tensor& x) { return atan2(x, 0.7); };
  const Operation with_erf = [](const Tensor& x) { return gelu(x); };
  const Array array = Random(8).array({67});
  for (const Operation operation :
       {Operation(tanh), Operation(sin), with_erf, with_two_arguments, with_contraction}) {
    const Tensor x = make(array);
    const Tensor expected = operation(x);
    expect_equal(operation(make(array, {{3}, 1})), expected);
    for (int i = 0; i < 67; i += 3) {
      expect_equal(operation(x[i]), expected[i]);
      expect_equal(operation(x.slice(0, i)), expected.slice(0, i));
    }
    const GeneralKernelsGuard general;
    expect_equal(operation(x), expected);
  }
}

}  // namespace
}  // namespace kiln::test
