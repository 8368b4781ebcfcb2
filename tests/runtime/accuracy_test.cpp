// The functions that kiln computes itself on the CPU, over their whole range, against the host's.

#include <bit>
#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// Floats of every exponent and both signs, with infinities, NaNs and subnormals among them.
std::vector<float> spread_floats(int count, std::uint64_t seed) {
  Random random(seed);
  std::vector<float> values{0.0F, -0.0F, 1.0F, HUGE_VALF, -HUGE_VALF, 0x1p-149F, 0x1.fffffep127F};
  while (static_cast<int>(values.size()) < count) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random.integer(0, UINT32_MAX))));
  }
  return values;
}

double worst_error_in_last_places(const std::vector<float>& inputs, const Tensor& results,
                                  double (*exact)(double)) {
  const std::vector<float> actual = results.to_vector<float>();
  double worst = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double expected = exact(inputs[i]);
    if (actual[i] == static_cast<float>(expected) || (std::isnan(expected) && std::isnan(actual[i])))
      continue;
    const double last_place = std::ldexp(1.0, std::max(std::ilogb(expected), -126) - 23);
    const double error = std::fabs(actual[i] - expected) / last_place;
    worst = std::isnan(error) ? inf : std::max(worst, error);
  }
  return worst;
}

TEST_CASE("float32 exp, tanh, erf and sigmoid are within a few units in the last place") {
  std::vector<float> inputs = spread_floats(20000, 1);
  for (int i = -11000; i < 9000; ++i) inputs.push_back(0.01F * static_cast<float>(i));
  const Tensor x = tensor(inputs);
  CHECK(worst_error_in_last_places(inputs, x.exp(), [](double v) { return std::exp(v); }) <= 2);
  CHECK(worst_error_in_last_places(inputs, x.tanh(), [](double v) { return std::tanh(v); }) <= 3);
  CHECK(worst_error_in_last_places(inputs, x.erf(), [](double v) { return std::erf(v); }) <= 2);
  // Where exp(-x) overflows, the result is 0 and not a subnormal number.
  const auto logistic = [](double v) { return v < -88.72283 ? 0 : 1 / (1 + std::exp(-v)); };
  CHECK(worst_error_in_last_places(inputs, x.sigmoid(), logistic) <= (on_cuda() ? 4 : 3));
}

TEST_CASE("float32 gelu is its input times a probability that is within two roundings") {
  std::vector<float> inputs = spread_floats(5000, 5);
  for (int i = -7000; i < 7000; ++i) inputs.push_back(0.001F * static_cast<float>(i));
  const std::vector<float> actual = gelu(tensor(inputs)).to_vector<float>();
  int wrong = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double x = inputs[i];
    const double expected = x * std::erfc(-x / std::sqrt(2.0)) / 2;
    // A huge negative input gives 0.
    const double allowed = x < -7 ? 1e-11 : 0x1.4p-23 * std::fabs(x) + 0x1p-149;
    const bool is_right = actual[i] == expected || std::fabs(actual[i] - expected) <= allowed;
    wrong += is_right || (std::isnan(expected) && std::isnan(actual[i])) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("bfloat16 results that need no rounding are right for every value") {
  std::vector<std::int16_t> bits(65536);
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = static_cast<std::int16_t>(i);
  const Tensor halves = tensor(bits).view(bfloat16);
  const auto check = [&](const Tensor& actual, Number (*function)(Number)) {
    Array expected = read(halves);
    for (Number& value : expected.values) value = stored_as(bfloat16, function(value));
    expect_array(actual, expected, exact);
  };
  check(halves.neg(), [](Number x) { return -x; });
  check(halves.abs(), [](Number x) { return std::fabs(x); });
  check(halves.floor(), [](Number x) { return std::floor(x); });
  // This one does need it.
  check(halves.clamp({}, 1.007), [](Number x) { return x > Number(1.007) ? Number(1.007) : x; });
}

template <class T>
void check_fmod(const std::vector<T>& a, const std::vector<T>& b) {
  const std::vector<T> actual = fmod(tensor(a), tensor(b)).template to_vector<T>();
  int wrong = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const T expected = std::fmod(a[i], b[i]);
    const bool same = actual[i] == expected && std::signbit(actual[i]) == std::signbit(expected);
    wrong += same || (std::isnan(expected) && std::isnan(actual[i])) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("fmod is exact for quotients of any size") {
  std::vector<float> a = spread_floats(5000, 2);
  std::vector<float> b = spread_floats(5000, 3);
  for (const float x : spread_floats(7, 0)) {
    for (const float y : spread_floats(7, 0)) {
      a.push_back(x);
      b.push_back(y);
    }
  }
  check_fmod(a, b);

  // Just below a multiple of the divisor, the division rounds up to it.
  std::vector<double> wide_a(a.begin(), a.end());
  std::vector<double> wide_b(b.begin(), b.end());
  for (int i = 1; i < 1000; ++i) {
    wide_a.push_back(std::nextafter(0.1 * i, i % 2 == 0 ? 0 : 0.1 * i));
    wide_b.push_back(0.1);
  }
  check_fmod(wide_a, wide_b);
}

TEST_CASE("a copy of a half type keeps every bit") {
  const Tensor bits = tensor({0x7c01, -1, 0x7f81, 1, -0x8000}, {.dtype = int16});
  for (const DType dtype : {float16, bfloat16}) expect_equal(bits.view(dtype).clone().view(int16), bits);
}

TEST_CASE("float16 converts the same way in dense runs, tails and strided runs") {
  std::vector<std::int16_t> bits(65536);
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = static_cast<std::int16_t>(i);
  const Tensor halves = tensor(bits).view(float16).narrow(0, 0, 65533);
  Array expected = read(halves);
  expected.dtype = float32;
  expect_array(halves.to(float32), expected, exact);
  expect_equal(halves.flip(0).slice(0, 0, {}, 2).to(float32), halves.to(float32).flip(0).slice(0, 0, {}, 2));

  // Every float16, and the ties halfway to the next.
  const Tensor wide = cat({halves.to(float32), (halves.to(float32).view(int32) + 0x1000).view(float32),
                           tensor(spread_floats(999, 4))});
  Array rounded = read(wide);
  rounded.dtype = float16;
  for (Number& value : rounded.values) value = stored_as(float16, value);
  expect_array(wide.to(float16), rounded, exact);
  expect_array(zeros({wide.numel(), 2}, {.dtype = float16}).select(1, 0).copy_(wide), rounded, exact);
}

}  // namespace
}  // namespace kiln::test
