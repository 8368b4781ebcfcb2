// int8 weights, on the device that KILN_DEVICE names.

#include "ops/matmul/quantised.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "kiln/kiln.h"

namespace kiln::ops {
namespace {

/// Noise whose size changes a thousandfold from one group of a row to another.
Tensor grouped_noise(std::mt19937& random, std::int64_t rows, std::int64_t columns) {
  std::vector<float> values(rows * columns);
  float size = 1;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (i % columns % 32 == 0) size = std::ldexp(1.0F, -static_cast<int>(random() % 10));
    values[i] = size * (static_cast<float>(random() % 2001) / 1000 - 1);
  }
  return tensor(values).view({rows, columns});
}

Tensor all_rows(const QuantisedWeight& weight) { return quantised_embedding(arange(weight.rows), weight); }

/// For each element, the largest magnitude in its group.
std::vector<double> group_limits(const std::vector<double>& values, std::int64_t columns) {
  std::vector<double> limits(values.size());
  for (std::int64_t start = 0, count = 0; start < std::ssize(values); start += count) {
    count = std::min<std::int64_t>(32, columns - start % columns);
    double largest = 0;
    for (std::int64_t p = 0; p < count; ++p) largest = std::max(largest, std::abs(values[start + p]));
    std::fill_n(limits.begin() + start, count, largest);
  }
  return limits;
}

TEST_CASE("int8: each element is within half a step of its group") {
  std::mt19937 random(1);
  for (const Tensor& weight : {grouped_noise(random, 19, 75), grouped_noise(random, 33, 16).t()}) {
    const std::vector<double> given = weight.to_vector<double>();
    const std::vector<double> kept = all_rows(quantise_weight(weight)).to_vector<double>();
    const std::vector<double> limits = group_limits(given, weight.size(1));
    REQUIRE(kept.size() == given.size());
    double worst = 0;
    for (std::size_t i = 0; i < given.size(); ++i)
      worst = std::max(worst, std::abs(kept[i] - given[i]) / limits[i]);
    CHECK(worst < 0.004);
  }
}

void check_quantised_linear(std::int64_t m, std::int64_t k, std::int64_t n, DType dtype,
                            bool by_columns = false) {
  INFO(m, " x ", k, " x ", n);
  std::mt19937 random(2);
  const QuantisedWeight weight = quantise_weight(grouped_noise(random, n, k));
  const Tensor input = (by_columns ? grouped_noise(random, k, m).t() : grouped_noise(random, m, k)).to(dtype);
  const Tensor bias = grouped_noise(random, 1, n).view({n}).to(dtype);
  const Tensor result = quantised_linear(input, weight, bias);
  REQUIRE(result.shape() == Dims{m, n});
  REQUIRE(result.dtype() == dtype);
  const std::vector<double> x = input.to_vector<double>();
  const std::vector<double> w = all_rows(weight).to_vector<double>();
  const std::vector<double> b = bias.to_vector<double>();
  const std::vector<double> y = result.to_vector<double>();
  const std::vector<double> limits = group_limits(x, k);
  std::int64_t wrong = 0;
  for (std::int64_t i = 0; i < m * n; ++i) {
    const double* row = x.data() + i / n * k;
    const double* limit = limits.data() + i / n * k;
    const double* column = w.data() + i % n * k;
    double sum = b[i % n];
    double slack = 0;
    for (std::int64_t p = 0; p < k; ++p) {
      sum += row[p] * column[p];
      slack += limit[p] * std::abs(column[p]) / 4000;
    }
    if (!(std::abs(y[i] - sum) <= slack + std::abs(sum) * (dtype == float32 ? 1e-6 : 0.004))) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("every level: int8 linear is within the rounding of its input") {
  for (const std::int64_t m : {1, 2, 3, 5, 11, 28}) check_quantised_linear(m, 75, 83, float32, m == 3);
  check_quantised_linear(1, 1, 1, float32);
  if (default_device().is_cuda()) return check_quantised_linear(66, 17, 3, float32);
  // More than the CPU's buffers hold.
  check_quantised_linear(24, 2100, 17, float32);
  check_quantised_linear(49, 33, 1100, float32);
}

TEST_CASE("every level: int8 sums of the largest values do not overflow") {
  const Tensor result = quantised_linear(full({2, 64}, -3.0), quantise_weight(full({1, 64}, -127.0)));
  for (const double value : result.to_vector<double>()) CHECK(value == doctest::Approx(64 * 3 * 127));
}

TEST_CASE("int8: half-precision input, batches and empty sizes") {
  check_quantised_linear(7, 40, 20, bfloat16);
  const QuantisedWeight weight = quantise_weight(ones({5, 3}));
  CHECK(quantised_linear(ones({2, 4, 3}), weight).shape() == Dims{2, 4, 5});
  CHECK(quantised_linear(ones({0, 3}), weight).shape() == Dims{0, 5});
  CHECK(quantised_linear(ones({3}), quantise_weight(ones({0, 3}))).shape() == Dims{0});
  CHECK(quantised_linear(ones({0}), quantise_weight(ones({2, 0})), ones({2})).to_vector<double>() ==
        std::vector<double>{1, 1});
  CHECK(quantised_embedding(tensor({{4, 0}}), weight).shape() == Dims{1, 2, 3});
}

TEST_CASE("int8: zeros stay zero, and what is not finite spoils only its own row") {
  constexpr float inf = std::numeric_limits<float>::infinity();
  const Tensor rows = tensor(std::vector<float>{0, 0, 1, inf, 1, inf - inf, 1, 1}).view({4, 2});
  const Tensor ordinary = ones({1, 2});
  for (const Tensor& result : {quantised_linear(ordinary, quantise_weight(rows)),
                               quantised_linear(rows, quantise_weight(ordinary))}) {
    const std::vector<double> values = result.to_vector<double>();
    CHECK(values[0] == 0);
    CHECK(!std::isfinite(values[1]));
    CHECK(std::isnan(values[2]));
    CHECK(values[3] == doctest::Approx(2).epsilon(0.004));
  }
}

TEST_CASE("int8: bad arguments are refused") {
  using doctest::Contains;
  QuantisedWeight weight = quantise_weight(ones({5, 3}));
  CHECK_THROWS_WITH(quantise_weight(ones({3})), Contains("floating-point matrix"));
  CHECK_THROWS_WITH(quantised_linear(ones({4}), weight), Contains("does not fit"));
  CHECK_THROWS_WITH(quantised_linear(ones({3}), weight, ones({4})), Contains("bias"));
  CHECK_THROWS_WITH(quantised_linear(ones({3}, {.dtype = float64}), weight), Contains("float64"));
  CHECK_THROWS_WITH(quantised_linear(ones({3}, {.requires_grad = true}), weight), Contains("inference"));
  // Row 5 is in the padding, and so in memory.
  CHECK_THROWS_WITH(quantised_embedding(tensor({5}), weight).to_vector<float>(), Contains("out of range"));
  weight.rows = 17;
  CHECK_THROWS_WITH(quantised_linear(ones({3}), weight), Contains("only change device"));
}

}  // namespace
}  // namespace kiln::ops
