// The further modes of interpolate, and sampling by a grid. Literal values are PyTorch's.

#include <kiln/grid_sample.h>

#include "support/testing.h"

namespace kiln::test {
namespace {

constexpr Tolerance printed_digits{1e-5, 1e-6};

Tensor ten_pixels() {
  return tensor({{0, 3, 1, 4, 9}, {2, 7, 1, 8, 2}}, {.dtype = float64}).view({1, 1, 2, 5});
}

void expect_resized(const Tensor& input, const InterpolateOptions& options, const NestedList& expected) {
  expect_values(interpolate(input, options).flatten(), expected, printed_digits);
}

TEST_CASE("interpolate has cubic and Lanczos filters, and resizes sequences and volumes") {
  const Tensor x = ten_pixels();
  expect_resized(x, {.size = 3, .mode = "bicubic"},
                 {0.807999, 1, 7.88034, 2.48148, 1, 5.93518, 4.15496, 1, 3.99004});
  expect_resized(x, {.size = 3, .mode = "bicubic", .align_corners = true}, {0, 1, 9, 1, 1, 5.5, 2, 1, 2});
  expect_resized(x, {.size = {1, 3}, .mode = "bicubic", .antialias = true}, {2.63077, 3.05116, 5.73846});
  expect_resized(x, {.size = {1, 3}, .mode = "lanczos", .antialias = true}, {2.58453, 3.17624, 5.69013});
  expect_resized(x.mul(28).to(uint8), {.size = {2, 6}, .mode = "bicubic"},
                 {0, 71, 48, 46, 153, 255, 49, 182, 86, 103, 207, 47});
  expect_resized(x[0], {.size = 4, .mode = "linear"}, {0.375, 2.25, 2.875, 8.375, 2.625, 4.75, 5.375, 2.75});
  expect_resized(x[0], {.size = 2, .mode = "area"}, {1.33333, 4.66667, 3.33333, 3.66667});
  expect_resized(x.unsqueeze(3), {.size = {3, 1, 2}, .mode = "trilinear"}, {2.25, 5.25, 4, 5.875, 5.75, 6.5});
  expect_gradient([](const Tensors& in) { return interpolate(in[0], {.size = 3, .mode = "bicubic"}); }, {x});
  expect_gradient(
      [](const Tensors& in) {
        return interpolate(in[0], {.size = {3, 1, 2}, .mode = "trilinear"});
      },
      {x.unsqueeze(3)});
  CHECK_ERROR(interpolate(x, {.size = 3, .mode = "linear"}), "interpolate", "'linear'", "[1, 1, 2, 5]");
  CHECK_ERROR(interpolate(x, {.size = 3, .mode = "lanczos"}), "interpolate", "antialias");
}

Tensor three_places() {
  return tensor({{-0.3, 0.2}, {1.4, -0.6}, {-2.7, 1.3}}, {.dtype = float64}).view({1, 1, 3, 2});
}

TEST_CASE("grid_sample has PyTorch's modes and paddings") {
  const auto expect_sampled = [](const GridSampleOptions& options, const NestedList& expected) {
    expect_values(grid_sample(ten_pixels(), three_places(), options).flatten(), expected, printed_digits);
  };
  expect_sampled({}, {4.6, 0, 0});
  expect_sampled({"bilinear", "border", true}, {3.64, 7.6, 2});
  expect_sampled({"bilinear", "reflection"}, {4.6, 6.5, 3.5});
  expect_sampled({"nearest"}, {7, 0, 0});
  expect_sampled({"bicubic"}, {5.8223, -0.81443, 0});
  expect_sampled({"bicubic", "reflection"}, {5.0391, 6.85719, 3.08141});
  const Tensor lost = tensor({{1e300, 0.0}, {not_a_number, 0.0}}, {.dtype = float64}).view({1, 1, 2, 2});
  expect_values(grid_sample(ten_pixels(), lost).flatten(), {0, not_a_number});
  CHECK_ERROR(grid_sample(ten_pixels(), three_places()[0]), "grid_sample", "[1, 3, 2]");
  CHECK_ERROR(grid_sample(ten_pixels(), three_places(), {.padding_mode = "wrap"}), "padding_mode", "'wrap'");
}

TEST_CASE("grid_sample's two gradients match finite differences") {
  Random random(10);
  for (const GridSampleOptions& options :
       {GridSampleOptions{"bilinear", "reflection"}, GridSampleOptions{"bicubic"}}) {
    expect_gradient([&](const Tensors& in) { return grid_sample(in[0], in[1], options); },
                    {random.dense({1, 2, 3, 4}, float64), random.dense({1, 2, 3, 2}, float64, {-2, 2})});
  }
  expect_gradient([](const Tensors& in) { return grid_sample(in[0], in[1]); },
                  {random.dense({1, 1, 2, 3, 2}, float64), random.dense({1, 1, 1, 3, 3}, float64, {-1, 1})});
}

TEST_CASE("an affine grid that mirrors samples the flipped image") {
  const Tensor mirror = tensor({{{-1, 0, 0}, {0, 1, 0}}}, {.dtype = float64});
  for (const bool corners : {false, true}) {
    const Tensor grid = affine_grid(mirror, {1, 1, 2, 5}, corners);
    expect_values(grid_sample(ten_pixels(), grid, {.align_corners = corners}).flatten(),
                  {9, 4, 1, 3, 0, 2, 8, 1, 7, 2}, printed_digits);
  }
  CHECK_ERROR(affine_grid(mirror, {2, 1, 2, 5}), "affine_grid", "[2, 2, 3]");
}

}  // namespace
}  // namespace kiln::test
