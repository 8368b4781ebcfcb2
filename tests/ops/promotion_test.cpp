// Most of these use empty tensors, which go through promotion but need no kernel.

#include "support/testing.h"

namespace kiln::test {
namespace {

Tensor none_of(DType dtype) { return empty({0}, {.dtype = dtype}); }
Tensor zero_dim(DType dtype) { return empty({}, {.dtype = dtype}); }

TEST_CASE("every pair of dtypes promotes as in PyTorch") {
  constexpr DType half = float16;
  constexpr DType brain = bfloat16;
  const DType table[10][10] = {
      {bool_, uint8, int8, int16, int32, int64, half, brain, float32, float64},
      {uint8, uint8, int16, int16, int32, int64, half, brain, float32, float64},
      {int8, int16, int8, int16, int32, int64, half, brain, float32, float64},
      {int16, int16, int16, int16, int32, int64, half, brain, float32, float64},
      {int32, int32, int32, int32, int32, int64, half, brain, float32, float64},
      {int64, int64, int64, int64, int64, int64, half, brain, float32, float64},
      {half, half, half, half, half, half, half, float32, float32, float64},
      {brain, brain, brain, brain, brain, brain, float32, brain, float32, float64},
      {float32, float32, float32, float32, float32, float32, float32, float32, float32, float64},
      {float64, float64, float64, float64, float64, float64, float64, float64, float64, float64},
  };
  for (const DType a : all_dtypes) {
    for (const DType b : all_dtypes) {
      INFO(a, " with ", b);
      const DType expected = table[static_cast<int>(a)][static_cast<int>(b)];
      CHECK(promote_types(a, b) == expected);
      expect_dtype(none_of(a) * none_of(b), expected);
      expect_dtype(none_of(a) / none_of(b), is_floating_point(expected) ? expected : float32);
      expect_dtype(none_of(a) < none_of(b), bool_);
    }
  }
}

TEST_CASE("numbers and 0-dim tensors raise the category but never the width") {
  expect_dtype(none_of(uint8) + 1000, uint8);
  expect_dtype(none_of(int32) + 0.5, float32);
  expect_dtype(none_of(bool_) + 1, int64);
  expect_dtype(none_of(bool_) + true, bool_);
  expect_dtype(none_of(float16) * 0.1, float16);
  expect_dtype(none_of(int8) + zero_dim(int64), int8);
  expect_dtype(none_of(float16) + zero_dim(float64), float16);
  expect_dtype(none_of(int64) + zero_dim(float64), float64);
  expect_dtype(none_of(int64) + zero_dim(float16), float16);
  expect_dtype(none_of(bool_) + zero_dim(int8), int8);
  CHECK(result_type(zero_dim(int8), zero_dim(uint8)) == int16);
  CHECK(result_type(zero_dim(float16), 2.5) == float16);
  CHECK(result_type(zero_dim(int16), 2.5) == float32);
  CHECK(result_type(1, 2) == int64);
}

TEST_CASE("mixed operands are converted before the arithmetic") {
  expect_values(tensor({200, 255}, {.dtype = uint8}) + tensor({-128, 127}, {.dtype = int8}), {72, 382});
  expect_values(tensor({1, 2}) < 1.5, {true, false});
  expect_values(tensor({0.1, 0.2}) == 0.1, {true, false});
  expect_values(tensor({1.0, 2.0}, {.dtype = float64}) * 0.1, {0.1, 0.2}, exact);
}

TEST_CASE("a number is not rounded to half precision before it is used") {
  const Tensor x = tensor({0x1p-10, 0.5}, {.dtype = float16});
  expect_values(x * 100000, {100000.0 / 1024, 50000}, exact);
}

TEST_CASE("an in-place operation computes in the promoted dtype and keeps its own") {
  const Tensor x = tensor({1.0, 2.0});
  x.sub_(tensor({1 + 0x1p-40, 1.0}, {.dtype = float64}));
  expect_equal(x, tensor({-0x1p-40, 1.0}));
}

TEST_CASE("reductions choose their dtypes as in PyTorch") {
  for (const DType dtype : all_dtypes) {
    CAPTURE(dtype);
    const Tensor x = empty({0, 2}, {.dtype = dtype});
    const DType total = is_floating_point(dtype) ? dtype : int64;
    expect_dtype(x.sum(1), total);
    expect_dtype(x.prod(1), total);
    expect_dtype(x.amax(1), dtype);
    expect_dtype(x.max(1).indices, int64);
    expect_dtype(x.any(1), dtype == uint8 ? uint8 : bool_);
    expect_dtype(x.mean(1, false, {.dtype = float64}), float64);
    expect_dtype(x.logsumexp(1), is_floating_point(dtype) ? dtype : float32);
  }
}

TEST_CASE("an elementwise result takes its inputs' order of dimensions") {
  const Tensor image = ones({2, 3, 4, 5}, {.memory_format = channels_last});
  const Tensor rows = ones({2, 3, 4, 5});
  const Dims& shape = image.shape();
  expect_layout(-image, shape, {60, 1, 15, 3});
  expect_layout(image + ones({3, 1, 1}), shape, {60, 1, 15, 3});
  expect_layout(ones({3, 1, 1}) + image, shape, {60, 1, 15, 3});
  expect_layout(image + rows, shape, {60, 1, 15, 3});
  expect_layout(rows + image, shape, {60, 20, 5, 1});
  expect_layout(image.to(float64), shape, {60, 1, 15, 3});
  expect_layout(-ones({4, 6}).t().slice(0, 0, 6, 2), {3, 4}, {1, 3});
  expect_layout(-ones({3, 1}).expand({3, 4}), {3, 4}, {4, 1});
}

}  // namespace
}  // namespace kiln::test
