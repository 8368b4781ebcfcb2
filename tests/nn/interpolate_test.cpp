#include "support/testing.h"

namespace kiln::test {
namespace {

/// Resizes one row of pixels.
Tensor resized(const NestedList& pixels, const InterpolateOptions& options, DType dtype = float32) {
  return interpolate(tensor(pixels, {.dtype = dtype}).view({1, 1, 1, -1}), options).flatten();
}

TEST_CASE("interpolate places pixels as PyTorch does") {
  expect_values(resized({1, 2, 3}, {.size = {1, 5}}), {1, 1, 2, 2, 3});
  expect_values(resized({1, 2, 3}, {.size = {1, 5}, .mode = "nearest-exact"}), {1, 1, 2, 3, 3});
  expect_values(resized({0, 4}, {.size = {1, 4}, .mode = "bilinear"}), {0, 1, 3, 4});
  expect_values(resized({0, 4}, {.size = {1, 5}, .mode = "bilinear", .align_corners = true}),
                {0, 1, 2, 3, 4});
  expect_values(resized({0, 255}, {.size = {1, 4}, .mode = "bilinear"}, uint8), {0, 64, 191, 255});
}

TEST_CASE("bytes are rounded as in PyTorch: with 16-bit weights, and after each axis") {
  // The second pixel is 0.3 * 5 + 0.7 * 0, which is a little under 1.5 in fixed point.
  expect_values(resized({5, 0, 5, 0}, {.size = {1, 5}, .mode = "bilinear"}, uint8), {5, 1, 3, 4, 0});
  const Tensor corner = tensor({{1, 0}, {0, 0}}, {.dtype = uint8}).view({1, 1, 2, 2});
  expect_values(interpolate(corner, {.size = 1, .mode = "bilinear"}).squeeze(), 1);
}

TEST_CASE("a scale_factor is used as given unless it is to be recomputed") {
  InterpolateOptions options{.scale_factor = {1, 0.5}, .mode = "bilinear"};
  expect_values(resized({0, 1, 2, 3, 4}, options), {0.5, 2.5});
  options.recompute_scale_factor = true;
  expect_values(resized({0, 1, 2, 3, 4}, options), {0.75, 3.25});
}

TEST_CASE("antialiasing weighs every pixel under a triangle, and none beyond it") {
  // The weights are 3, 3, 1 at an edge and 1, 3, 3, 1 inside.
  const InterpolateOptions options{.size = {1, 3}, .mode = "bilinear", .antialias = true};
  expect_values(resized({7, 0, 56, 0, 8, inf}, options), {11, 22, inf});
}

TEST_CASE("interpolate treats height and width alike, and keeps channels-last") {
  const Tensor x = Random(1).dense({2, 3, 7, 4});
  for (const bool antialias : {false, true}) {
    const Tensor y = interpolate(x.contiguous(channels_last),
                                 {.size = {3, 6}, .mode = "bilinear", .antialias = antialias});
    CHECK(y.is_contiguous(channels_last));
    const Tensor turned =
        interpolate(x.transpose(2, 3), {.size = {6, 3}, .mode = "bilinear", .antialias = antialias});
    expect_close(y, turned.transpose(2, 3), Tolerance{1e-5, 1e-6});
  }
  expect_shape(interpolate(empty({0, 3, 2, 2}), {.size = 4}), {0, 3, 4, 4});
}

TEST_CASE("interpolate refuses what it cannot resize") {
  const Tensor x = ones({1, 1, 2, 2});
  CHECK_ERROR(interpolate(x[0][0], {.size = 4}), "interpolate", "[2, 2]");
  CHECK_ERROR(interpolate(x, {}), "interpolate", "size", "scale_factor");
  CHECK_ERROR(interpolate(x, {.size = {0, 2}}), "interpolate", "[0, 2]");
  CHECK_ERROR(interpolate(x, {.size = {1, 2, 3}}), "interpolate", "3 numbers");
  CHECK_ERROR(interpolate(x, {.scale_factor = {0.1}}), "interpolate", "0.1");
  CHECK_ERROR(interpolate(x, {.size = 4, .mode = "cubic"}), "interpolate", "'cubic'");
  CHECK_ERROR(interpolate(x, {.size = 4, .antialias = true}), "interpolate", "bilinear");
  CHECK_ERROR(interpolate(x.to(int32), {.size = 4}), "interpolate", "int32");
}

TEST_CASE("interpolate's derivative agrees with finite differences") {
  const Tensor x = Random(2).dense({1, 2, 5, 2}, float64);
  for (const InterpolateOptions& options : {InterpolateOptions{.size = {2, 3}},
                                            {.size = {2, 3}, .mode = "bilinear"},
                                            {.size = {2, 3}, .mode = "bilinear", .antialias = true}}) {
    expect_gradient([&](const Tensors& inputs) { return interpolate(inputs[0], options); }, {x});
  }
}

}  // namespace
}  // namespace kiln::test
