#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

using MaybeGenerator = std::optional<Generator>;

std::vector<Tensor> every_kind_of_draw(const MaybeGenerator& g) {
  const Tensor halves = full({4, 5}, 0.5);
  const auto blank = [&] { return empty_like(halves); };
  std::vector<Tensor> draws{rand({20}, {.generator = g}),
                            randn({20}, {.generator = g}),
                            rand_like(halves, {.generator = g}),
                            randn_like(halves, {.generator = g}),
                            randint(100, {20}, {.generator = g}),
                            randint_like(halves, 0, 100, {.generator = g}),
                            randperm(20, {.generator = g}),
                            normal(halves, 2, {.generator = g}),
                            normal(1, 2, {4, 5}, {.generator = g}),
                            halves.bernoulli({.generator = g}),
                            blank().bernoulli_(0.5, {.generator = g}),
                            halves.multinomial(3, false, {.generator = g}),
                            halves.multinomial(3, true, {.generator = g}),
                            blank().uniform_(0, 1, {.generator = g}),
                            blank().normal_(0, 1, {.generator = g}),
                            blank().exponential_(1, {.generator = g}),
                            nn::init::xavier_uniform_(blank(), 1, {.generator = g}),
                            nn::init::xavier_normal_(blank(), 1, {.generator = g}),
                            nn::init::kaiming_uniform_(blank(), {.generator = g}),
                            nn::init::kaiming_normal_(blank(), {.generator = g})};
  const table::Value given = g ? table::Value(*g) : table::Value();
  draws.push_back(table::call("rand", {{"size", 20}, {"generator", given}}).tensor());
  draws.push_back(table::call("normal_", {{"input", blank()}, {"generator", given}}).tensor());
  return draws;
}

TEST_CASE("a generator draws what the default one would under its seed, and leaves that alone") {
  manual_seed(11);
  const std::vector<Tensor> expected = every_kind_of_draw({});
  manual_seed(12);
  const Generator own = Generator().manual_seed(11);
  const std::vector<Tensor> actual = every_kind_of_draw(own);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    expect_equal(actual[i], expected[i]);
  }
  CHECK(get_rng_state().offset == 0);
  CHECK(own.get_state().offset == actual.size());
  CHECK_ERROR(table::call("rand", {{"size", 2}, {"generator", 5}}), "rand", "generator must be");
}

TEST_CASE("copies of a generator share its sequence, and a clone or a state goes on from the same place") {
  constexpr TensorOptions constant{.dtype = float32};
  const Generator first;
  CHECK(first.initial_seed() == 67280421310721);
  Generator copy = default_generator();
  copy = first;
  rand({3}, {.dtype = constant.dtype, .generator = copy});
  CHECK(first.get_state().offset == 1);

  const Generator clone = first.clone_state();
  const Generator loaded;
  loaded.load_state_dict(first.state_dict());
  const Tensor next = rand({3}, {.generator = first});
  expect_equal(rand({3}, {.generator = clone}), next);
  expect_equal(rand({3}, {.generator = loaded}), next);
  CHECK_ERROR(loaded.load_state_dict({}), "a Generator's state");

  const std::uint64_t seed = first.seed();
  CHECK(copy.initial_seed() == seed);
  CHECK(first.seed() != seed);
  default_generator().manual_seed(9);
  CHECK(get_rng_state().seed == 9);
}

TEST_CASE("each replay advances each of its generators as eager draws would") {
  const Generator a = Generator().manual_seed(1);
  const Generator b = Generator().manual_seed(2);
  const auto step = [&] {
    return stack(
        {rand({5}, {.generator = a}), rand({5}), rand({5}, {.generator = b}), rand({5}, {.generator = a})});
  };
  Tensor result;
  const Graph graph([&] { result = step(); });
  CHECK(a.get_state().offset == 0);
  manual_seed(3);
  const Tensor expected[] = {step(), step(), step()};
  a.manual_seed(1), b.manual_seed(2), manual_seed(3);
  for (const int i : {0, 1}) {
    graph.replay();
    expect_equal(result, expected[i]);
  }
  expect_equal(step(), expected[2]);
  CHECK_ERROR(Graph([&] { a.manual_seed(4); }), "manual_seed", "replay");
  CHECK_ERROR(Graph([] { rand({5}, {.generator = Generator()}); }), "Generator", "before the capture");
}

TEST_CASE("exponential_ draws positive waiting times at the given rate") {
  manual_seed(1);
  const std::vector<double> times = values_of(empty({4000}).exponential_(4));
  double mean = 0;
  double longer = 0;
  for (const double time : times) {
    REQUIRE(time > 0);
    mean += time / 4000;
    longer += time > 0.5 ? 1.0 / 4000 : 0;
  }
  CHECK(std::abs(mean - 0.25) < 0.015);
  CHECK(std::abs(longer - std::exp(-2)) < 0.02);
  CHECK_ERROR(empty({2}).exponential_(0), "exponential_", "positive");
  CHECK_ERROR(empty({2}, {.dtype = int64}).exponential_(), "floating-point");
}

}  // namespace
}  // namespace kiln::test
