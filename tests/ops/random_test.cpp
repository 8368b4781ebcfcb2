#include <algorithm>
#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

double mean_of(const Tensor& x, double (*function)(double)) {
  double total = 0;
  for (const double value : values_of(x)) total += function(value);
  return total / static_cast<double>(x.numel());
}

double itself(double x) { return x; }
double squared(double x) { return x * x; }

TEST_CASE("a seed gives one sequence, which a saved state resumes") {
  manual_seed(7);
  const Tensor first = rand({100});
  const RngState state = get_rng_state();
  const Tensor second = randn({100});
  manual_seed(7);
  expect_equal(rand({100}), first);
  CHECK(values_of(rand({100})) != values_of(first));
  set_rng_state(state);
  expect_equal(randn({100}), second);
  manual_seed(7 + (std::uint64_t{1} << 32));
  CHECK(values_of(rand({100})) != values_of(first));
}

TEST_CASE("consecutive draws share no numbers") {
  manual_seed(1);
  std::vector<double> all;
  for (const int count : {1, 2, 3, 5, 64, 1, 7}) {
    for (const double value : values_of(rand({count}, {.dtype = float64}))) all.push_back(value);
  }
  std::sort(all.begin(), all.end());
  CHECK((std::adjacent_find(all.begin(), all.end()) == all.end()));
}

TEST_CASE("the uniform numbers are the same on this device, on the CPU and from the general kernel") {
  const auto draw = [](Device device) {
    manual_seed(11);
    return rand({37, 41}, {.device = device});
  };
  const Tensor expected = draw(Device());
  expect_equal(draw(default_device()), expected);
  const GeneralKernelsGuard general;
  expect_equal(draw(default_device()), expected);
}

TEST_CASE("rand is uniform and never reaches one, even in half precision") {
  manual_seed(2);
  for (const DType dtype : {float32, bfloat16}) {
    const Tensor x = rand({20000}, {.dtype = dtype});
    CHECK(mean_of(x, [](double v) { return v >= 0 && v < 1 ? 1.0 : 0.0; }) == 1);
    CHECK(std::abs(mean_of(x, itself) - 0.5) < 0.012);
    CHECK(std::abs(mean_of(x, squared) - 1.0 / 3) < 0.012);
  }
  CHECK_ERROR(rand({2}, {.dtype = int64}), "rand", "int64");
}

TEST_CASE("randn has the moments and the tails of a normal distribution") {
  manual_seed(3);
  const Tensor x = randn({20000});
  CHECK(std::abs(mean_of(x, itself)) < 0.03);
  CHECK(std::abs(mean_of(x, squared) - 1) < 0.04);
  CHECK(std::abs(mean_of(x, [](double v) { return std::abs(v) > 1.96 ? 1.0 : 0.0; }) - 0.05) < 0.007);
}

TEST_CASE("uniform_ and normal_ fill a view and nothing else") {
  manual_seed(4);
  const Tensor x = make(Random(4).array({50, 40}), {{1, 53}, 3});
  CHECK(mean_of(x.uniform_(10, 12), [](double v) { return v >= 10 && v < 12 ? 1.0 : 0.0; }) == 1);
  CHECK(std::abs(mean_of(x.normal_(5, 0.1), itself) - 5) < 0.01);
  CHECK(guards_intact(x));
  CHECK_ERROR(x.uniform_(2, 1), "uniform_");
  CHECK_ERROR(x.normal_(0, -1), "normal_", "-1");
}

TEST_CASE("randint covers its range evenly, however wide") {
  manual_seed(5);
  std::vector<int> counts(6);
  for (const double value : values_of(randint(-2, 4, {6000}))) ++counts.at(static_cast<int>(value) + 2);
  for (const int count : counts) CHECK(std::abs(count - 1000) < 130);

  const Tensor wide = randint(std::int64_t{1} << 62, {2000});
  expect_dtype(wide, int64);
  CHECK(std::abs(mean_of(wide, itself) / 0x1p62 - 0.5) < 0.03);
  CHECK_ERROR(randint(3, 3, {1}), "randint", "3");
  CHECK_ERROR(randint(0, 1000, {1}, {.dtype = uint8}), "randint", "uint8");
}

TEST_CASE("randperm is a permutation, and each order of three is as likely") {
  manual_seed(6);
  std::vector<double> values = values_of(randperm(500));
  CHECK(!std::is_sorted(values.begin(), values.end()));
  std::sort(values.begin(), values.end());
  CHECK(values == values_of(arange(500)));
  expect_shape(randperm(0), {0});

  std::vector<int> counts(9);
  for (int round = 0; round < 600; ++round) {
    const std::vector<double> order = values_of(randperm(3));
    ++counts.at(static_cast<int>(3 * order[0] + order[1]));
  }
  for (const int order : {1, 2, 3, 5, 6, 7}) CHECK(std::abs(counts[order] - 100) < 40);
}

TEST_CASE("a random fill refuses bounds that its dtype cannot hold, and changes nothing") {
  const Tensor x = tensor({1.0, 2.0});
  CHECK_ERROR(x.uniform_(0, 1e39), "uniform_", "float32");
  CHECK_ERROR(x.uniform_(-3e38, 3e38), "uniform_", "wider");
  CHECK_ERROR(x.normal_(1e39, 1), "normal_", "float32");
  CHECK_ERROR(x.normal_(0, inf), "normal_", "finite");
  expect_values(x, {1, 2});
  CHECK_ERROR(empty({2}, {.dtype = float16}).uniform_(1e5, 2e5), "uniform_", "float16");
  CHECK_ERROR(randperm(3000, {.dtype = float16}), "randperm", "3000");
  CHECK_ERROR(randint(2049, 2050, {2}, {.dtype = float16}), "randint", "no integer");
  CHECK_ERROR(linspace(0, 1e39, 3), "linspace", "float32");
}

TEST_CASE("randint of a float dtype stays below its bound where integers round") {
  manual_seed(3);
  const std::vector<double> values = values_of(randint(4090, 4096, {200}, {.dtype = float16}));
  CHECK(*std::min_element(values.begin(), values.end()) == 4090);
  CHECK(*std::max_element(values.begin(), values.end()) == 4094);
}

TEST_CASE("bernoulli and normal follow the tensors that describe them") {
  manual_seed(4);
  const Tensor p = tensor({{0.0}, {0.3}, {1.0}}).expand({3, 4000});
  const Tensor bits = bernoulli(p);
  CHECK(mean_of(bits[0], itself) == 0);
  CHECK(std::abs(mean_of(bits[1], itself) - 0.3) < 0.03);
  CHECK(mean_of(bits[2], itself) == 1);
  CHECK(std::abs(mean_of(bernoulli_(empty({4000}, {.dtype = bool_}), 0.8), itself) - 0.8) < 0.03);
  CHECK_ERROR(bernoulli(tensor({0.5, 1.5})), "bernoulli", "between 0 and 1");
  CHECK_ERROR(bernoulli_(bits, -0.1), "bernoulli_", "-0.1");

  const Tensor draws = normal(5, p);
  CHECK(mean_of(draws[0], squared) == 25);
  CHECK(std::abs(mean_of(draws[2], squared) - 26) < 0.6);
  CHECK_ERROR(normal(0, tensor({1.0, -1.0})), "normal", "negative");
}

TEST_CASE("multinomial draws by weight, and never an index that has none") {
  manual_seed(6);
  const Tensor weights = tensor({0.0, 1e30, 0.0, 3e30, 0.0});
  const auto share_of_three = [](double index) { return index == 3 ? 1 : (index == 1 ? 0 : not_a_number); };
  CHECK(std::abs(mean_of(multinomial(weights, 3000, true), share_of_three) - 0.75) < 0.03);
  const Tensor pairs = multinomial(weights.expand({1000, 5}), 2);
  CHECK(std::abs(mean_of(pairs.select(1, 0), share_of_three) - 0.75) < 0.05);
  CHECK(mean_of(pairs, share_of_three) == 0.5);
  expect_shape(multinomial(ones({0, 5}), 2), {0, 2});
  CHECK_ERROR(multinomial(weights, 3), "multinomial", "too few");
  CHECK_ERROR(multinomial(zeros({5}), 2, true), "multinomial", "too few");
  CHECK_ERROR(multinomial(tensor({1.0, -1.0}), 1), "multinomial", "negative");
  CHECK_ERROR(multinomial(weights, 6), "multinomial", "6 of 5");
}

}  // namespace
}  // namespace kiln::test
