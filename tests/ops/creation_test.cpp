#include <array>

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("tensor infers the shape and the dtype of nested lists") {
  expect_array(tensor({{1, 2, 3}, {4, 5, 6}}), {{2, 3}, int64, {1, 2, 3, 4, 5, 6}});
  expect_array(tensor({1, 2.5, true}), {{3}, float32, {1, 2.5, 1}});
  expect_array(tensor({true, false}), {{2}, bool_, {1, 0}});
  expect_array(tensor(7), {{}, int64, {7}});
  expect_array(tensor({7}), {{1}, int64, {7}});
  expect_array(tensor(NestedList()), {{0}, float32, {}});
  expect_array(tensor({0.1}, {.dtype = float64}), {{1}, float64, {0.1}}, exact);
  CHECK_ERROR(tensor({{1, 2}, {3}}), "tensor");
  CHECK_ERROR(tensor({{1, 2}, 3}), "tensor");
  CHECK_ERROR(tensor({300}, {.dtype = int8}), "tensor", "300", "int8");
}

TEST_CASE("tensor copies a vector or a span and keeps its element type") {
  std::array<std::int16_t, 3> shorts{1, -2, 3};
  const Tensor copy = tensor(std::span(shorts));
  shorts[0] = 9;
  expect_array(copy, {{3}, int16, {1, -2, 3}});
  expect_array(tensor(std::vector<double>{0.1}), {{1}, float64, {0.1}}, exact);
  expect_array(tensor(std::vector<bool>{true, false}), {{2}, bool_, {1, 0}});
  expect_array(tensor(std::vector<int>{1, 2}, {.dtype = float32}), {{2}, float32, {1, 2}});
  expect_shape(tensor(std::vector<float>()), {0});
}

TEST_CASE("values come out in row-major order whatever the layout") {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}}).t();
  CHECK(x.to_vector<int>() == std::vector{1, 4, 2, 5, 3, 6});
  CHECK(tensor({0.0, 0.5}).to_vector<bool>() == std::vector{false, true});
  expect_equal(tensor(x.tolist()), x);
  CHECK(x[2][1].item<double>() == 6);
  CHECK(x[2][1].item().dtype() == int64);
  CHECK(!x[2][1].tolist().is_list());
  CHECK_ERROR(x.item(), "item", "6");
  CHECK_ERROR(tensor(300).item<std::uint8_t>(), "300");
  CHECK_ERROR(x.data_ptr<float>(), "data_ptr", "int64");
}

TEST_CASE("a tensor reports its properties") {
  const Tensor x = empty({2, 3, 4}, {.dtype = int16});
  expect_layout(x, {2, 3, 4}, {12, 4, 1});
  CHECK(x.size(-1) == 4);
  CHECK(x.stride(-3) == 12);
  CHECK(x.ndim() == 3);
  CHECK(x.numel() == 24);
  CHECK(x.device() == default_device());
  CHECK(x[1].storage_offset() == 12);
  CHECK(x[1].data_ptr<std::int16_t>() == x.data_ptr<std::int16_t>() + 12);
  CHECK_ERROR(x.size(3), "size", "3");
  CHECK(!Tensor().defined());
  CHECK_ERROR(Tensor().numel(), "undefined");
  expect_layout(empty({2, 0, 3}), {2, 0, 3}, {3, 3, 1});
}

TEST_CASE("zeros, ones and full work in every dtype") {
  for (const DType dtype : all_dtypes) {
    expect_array(zeros({2, 2}, {.dtype = dtype}), {{2, 2}, dtype, {0, 0, 0, 0}}, exact);
    expect_array(ones({3}, {.dtype = dtype}), {{3}, dtype, {1, 1, 1}}, exact);
    expect_array(full({2}, 7.3, {.dtype = dtype}), {{2}, dtype, {7.3, 7.3}}, exact);
  }
  expect_dtype(full({2}, 7), int64);
  expect_dtype(full({2}, true), bool_);
  expect_dtype(full({2}, 7.0), float32);
  CHECK_ERROR(full({2}, 300, {.dtype = uint8}), "full", "300", "uint8");
  CHECK_ERROR(full({2}, not_a_number, {.dtype = int32}), "full", "int32");
}

TEST_CASE("the like forms keep the shape, the dtype and the order of dimensions") {
  const Tensor model = empty({3, 2}, {.dtype = float64}).t();
  for (const Tensor& x : {empty_like(model), zeros_like(model), ones_like(model), full_like(model, 2),
                          rand_like(model), randn_like(model)}) {
    expect_layout(x, {2, 3}, {1, 2});
    expect_dtype(x, float64);
  }
  expect_values(zeros_like(model), {{0, 0, 0}, {0, 0, 0}});
  expect_values(ones_like(model), {{1, 1, 1}, {1, 1, 1}});
  expect_equal(full_like(model[0], 5, {.dtype = int64}), tensor({5, 5, 5}));
  expect_layout(empty_like(model, {.memory_format = contiguous_format}), {2, 3}, {3, 1});
}

TEST_CASE("arange counts up or down and stops before its end") {
  expect_equal(arange(4), tensor({0, 1, 2, 3}));
  expect_equal(arange(5, 0, -2), tensor({5, 3, 1}));
  expect_equal(arange(1, 2.5, 0.5), tensor({1.0, 1.5, 2.0}));
  expect_equal(arange(3.1, {.dtype = int64}), tensor({0, 1, 2}));
  CHECK_ERROR(arange(1, 5, 0.5, {.dtype = int32}), "arange", "step");
  expect_shape(arange(3, 3), {0});
  const std::int64_t big = std::int64_t{1} << 60;
  expect_values(arange(big, big + 3), {big, big + 1, big + 2});
  expect_values(arange(0, 1000, 0.1)[9999], 999.9, exact);
  CHECK_ERROR(arange(0, 5, 0), "arange", "step");
  CHECK_ERROR(arange(0, 5, -1), "arange", "-1");
  CHECK_ERROR(arange(0, inf), "arange", "inf");
}

TEST_CASE("linspace includes both ends exactly") {
  expect_values(linspace(0, 1, 5), {0, 0.25, 0.5, 0.75, 1}, exact);
  expect_values(linspace(0.1, 0.7, 1001)[-1], 0.7, exact);
  expect_values(linspace(3, 9, 1), {3});
  expect_shape(linspace(3, 9, 0), {0});
  CHECK_ERROR(linspace(0, 1, -1), "linspace", "-1");
}

TEST_CASE("eye has ones on its diagonal") {
  expect_values(eye(2), {{1, 0}, {0, 1}});
  expect_values(eye(2, 3), {{1, 0, 0}, {0, 1, 0}});
  expect_shape(eye(0, 3), {0, 3});
  CHECK_ERROR(eye(-1), "eye", "-1");
}

TEST_CASE("impossible sizes are refused at once") {
  const std::int64_t huge = std::int64_t{1} << 32;
  CHECK_ERROR(zeros({2, -1}), "zeros", "-1");
  CHECK_ERROR(empty({huge, huge}), "empty", "4294967296");
  CHECK_ERROR(empty({huge << 29}, {.dtype = float64}), "empty");
  CHECK_ERROR(empty({1}).expand({huge, huge}), "expand", "4294967296");
  CHECK_ERROR(empty({4}).repeat({huge << 30}), "repeat");
  CHECK_ERROR(empty({1}).expand({huge, 1}) + empty({1}).expand({1, huge}), "add");
  CHECK_ERROR(empty({4}).view({huge, huge, -1}), "view");
  CHECK_ERROR(empty({4}).as_strided({3}, {huge << 30}), "as_strided");
  CHECK_ERROR(arange(0, 1e30), "arange");
  CHECK_THROWS_AS(empty({huge << 20}), OutOfMemoryError);

  CHECK(empty(Dims::filled(max_rank, 1)).dim() == 12);
  CHECK_ERROR(empty(Dims::filled(max_rank + 1, 1)), "empty", "12");
  CHECK_ERROR(empty(Dims::filled(max_rank, 1)).unsqueeze(0), "unsqueeze", "12");
}

TEST_CASE("the new_ forms take the dtype and the device of the tensor, unless told otherwise") {
  const Tensor model = empty({3}, {.dtype = int64, .device = Device()});
  expect_equal(model.new_full({2}, 7).to(default_device()), tensor({7, 7}));
  expect_values(model.new_zeros({2}), {0, 0});
  expect_dtype(model.new_ones({2}, {.dtype = float32}), float32);
  CHECK(model.new_empty({2}).device().is_cpu());
}

TEST_CASE("empty_strided and empty_permuted give the layout that was asked for") {
  const Tensor gaps = empty_strided({2, 3}, {10, 2});
  expect_layout(gaps, {2, 3}, {10, 2});
  CHECK(gaps.storage_numel() == 15);
  expect_layout(empty_permuted({2, 3, 4}, {1, 2, 0}), {2, 3, 4}, {1, 8, 2});
  CHECK_ERROR(empty_strided({2, 3}, {1}), "empty_strided", "length");
  CHECK_ERROR(empty_strided({2}, {-1}), "empty_strided", "negative");
  CHECK_ERROR(empty_permuted({2, 3}, {0}), "empty_permuted", "[0]");
}

TEST_CASE("linspace spans a distance that a double cannot hold") {
  expect_values(linspace(-1e308, 1e308, 5, {.dtype = float64}), {-1e308, -5e307, 0, 5e307, 1e308});
}

}  // namespace
}  // namespace kiln::test
