#include <kiln/nn.h>

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("trunc_normal_ has the moments of a truncated normal distribution") {
  manual_seed(1);
  const Tensor weight = empty({100, 100}, {.requires_grad = true});
  // Cut at its mean, the distribution has a mean of sqrt(2 / pi) and a variance of 1 - 2 / pi.
  nn::init::trunc_normal_(weight, 1, 0.5, 1, 100);
  CHECK(weight.min().item<double>() >= 1);
  CHECK(std::abs(weight.mean().item<double>() - (1 + 0.5 * 0.7979)) < 0.01);
  CHECK(std::abs(weight.std().item<double>() - 0.5 * 0.6028) < 0.01);
  nn::init::trunc_normal_(weight);
  CHECK(std::abs(weight.std().item<double>() - 0.8796) < 0.02);
  CHECK_ERROR(nn::init::trunc_normal_(weight, 0, 0.1, 1, 2), "trunc_normal_", "6 standard deviations");
  CHECK_ERROR(nn::init::trunc_normal_(weight, 0, 1, 2, 1), "trunc_normal_", "a at most b");
}

TEST_CASE("orthogonal_ and eye_ fill wide and tall weights") {
  manual_seed(2);
  const Tensor wide = nn::init::orthogonal_(empty({3, 2, 4}, {.requires_grad = true}), 2).flatten(1);
  expect_close(wide.mm(wide.t()), eye(3) * 4, Tolerance{1e-5, 1e-5});
  const Tensor tall = nn::init::orthogonal_(empty({5, 3}));
  expect_close(tall.t().mm(tall), eye(3), Tolerance{1e-5, 1e-5});
  expect_equal(nn::init::eye_(tall.requires_grad_()), eye(5, 3));
  CHECK_ERROR(nn::init::eye_(tall[0]), "eye_", "matrix");
  CHECK_ERROR(nn::init::orthogonal_(tall[0]), "orthogonal_", "[3]");
}

TEST_CASE("calculate_gain has PyTorch's factors") {
  CHECK(nn::init::calculate_gain("conv_transpose1d") == 1);
  CHECK(nn::init::calculate_gain("leaky_relu") == doctest::Approx(1.4141428569978354));
  CHECK(nn::init::calculate_gain("leaky_relu", 0.2) == doctest::Approx(1.3867504905630728));
  CHECK_ERROR(nn::init::calculate_gain("gelu"), "calculate_gain", "'gelu'");
}

}  // namespace
}  // namespace kiln::test
