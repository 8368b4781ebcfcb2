// Attention at sizes that cross its kernels' tiles, blocks and splits.

#include <algorithm>
#include <cmath>

#include "nn/attention_reference.h"

namespace kiln::test {
namespace {

using enum TrialMask;

TEST_CASE("attention agrees with plain loops across tiles, with each kind of mask") {
  expect_attention({.queries = 133, .keys = 101, .key_width = 5, .value_width = 3});
  expect_attention({.queries = 150, .keys = 170, .is_causal = true});
  expect_attention({.batch = 2, .heads = 2, .key_heads = 2, .queries = 21, .keys = 300, .mask = padding});
  expect_attention({.heads = 3, .queries = 70, .keys = 210, .key_width = 8, .mask = band});
  expect_attention({.heads = 2, .queries = 37, .keys = 130, .mask = bias, .has_odd_layouts = true});
  expect_attention({.batch = 2, .heads = 2, .queries = 19, .keys = 140, .key_width = 3, .mask = learned});
}

TEST_CASE("attention takes grouped heads, any widths and any strides") {
  expect_attention({.batch = 2, .heads = 6, .key_heads = 2, .queries = 25, .keys = 20, .is_causal = true});
  expect_attention({.queries = 18, .keys = 9, .key_width = 131, .value_width = 150, .has_odd_layouts = true});
  expect_attention({.heads = 2, .queries = 3, .keys = 7, .key_width = 1, .value_width = 1, .mask = band});
}

TEST_CASE("attention decodes with its keys split") {
  expect_attention({.heads = 3, .keys = 700, .key_width = 32, .value_width = 9, .mask = padding});
  expect_attention({.heads = 2, .key_heads = 2, .queries = 6, .keys = 500, .mask = band});
}

TEST_CASE("attention keeps float64's precision") {
  expect_attention(
      {.heads = 2, .queries = 20, .keys = 110, .value_width = 70, .dtype = float64, .mask = bias});
}

TEST_CASE("attention on half types agrees with plain loops, on tensor cores where there are any") {
  const auto expect_half = [](AttentionTrial trial, Where where = Where()) {
    trial.dtype = std::max(trial.key_width, trial.value_width) > 64 ? bfloat16 : float16;
    expect_attention(trial, where);
  };
  expect_half({.heads = 2, .queries = 150, .keys = 140, .is_causal = true});
  expect_half({.queries = 140, .keys = 70, .key_width = 128, .value_width = 72, .is_causal = true});
  expect_half({.batch = 2, .queries = 20, .keys = 272, .key_width = 64, .mask = padding});
  expect_half({.queries = 140, .keys = 208, .key_width = 8, .mask = band});
  expect_half({.heads = 2, .queries = 70, .keys = 200, .value_width = 8, .mask = bias});
  expect_half(
      {.queries = 33, .keys = 90, .key_width = 67, .value_width = 5, .mask = bias, .has_odd_layouts = true});
  expect_half({.queries = 20, .keys = 70, .mask = learned});
  expect_half({.heads = 3, .keys = 700, .value_width = 9, .mask = padding});
  expect_half({.heads = 2, .queries = 35, .keys = 103, .dropout_p = 0.25});
  expect_half({.queries = 35, .keys = 70, .key_width = 80, .dropout_p = 0.25});
}

TEST_CASE("attention drops the same weights in backward, on every device and however heads are grouped") {
  const AttentionTrial trial{.batch = 2,
                             .heads = 2,
                             .queries = 35,
                             .keys = 103,
                             .key_width = 4,
                             .value_width = 4,
                             .dropout_p = 0.25};
  expect_attention(trial);
  expect_attention(
      {.heads = 2, .key_heads = 2, .queries = 3, .keys = 9, .is_causal = true, .dropout_p = 0.5});

  // Each weight is dropped as often as asked, and together with a neighbour as often as chance has it.
  const std::vector<double> factors = values_of(dropout_factors(trial, 1));
  for (const std::size_t distance : {0, 1, 2, 8, 16, 103, 35 * 103, 2 * 35 * 103}) {
    double both = 0;
    for (std::size_t i = distance; i < factors.size(); ++i)
      both += factors[i] + factors[i - distance] == 0 ? 1 : 0;
    CHECK(std::abs(both / static_cast<double>(factors.size() - distance) - (distance == 0 ? 0.25 : 0.0625)) <
          0.012);
  }
  CHECK(std::abs(*std::max_element(factors.begin(), factors.end()) - 4.0 / 3) < 1e-5);
}

TEST_CASE("each replay of a captured attention drops what an eager call would") {
  const Tensor x = Random(1).dense({9, 4}, float32, {-1, 1});
  const auto step = [&] { return scaled_dot_product_attention(x, x, x, {.dropout_p = 0.5}); };
  Tensor captured;
  const Graph graph([&] { captured = step(); });
  manual_seed(3);
  const Tensors expected{step(), step()};
  CHECK(values_of(expected[0]) != values_of(expected[1]));
  manual_seed(3);
  for (const Tensor& each : expected) {
    graph.replay();
    expect_equal(captured, each);
  }
}

TEST_CASE("attention does not read the values of a cache beyond the last tile in sight") {
  Array cache = Random(2).array({1000, 8});
  const Tensor start = make(cache).narrow(0, 0, 60);
  std::fill(cache.values.begin() + std::ptrdiff_t{128} * 8, cache.values.end(), not_a_number);
  Array mask{{1000}, bool_, std::vector<Number>(1000)};
  std::fill_n(mask.values.begin(), 60, 1);
  expect_close(scaled_dot_product_attention(start, make(cache), make(cache), {.attn_mask = make(mask)}),
               scaled_dot_product_attention(start, start, start), Tolerance{1e-5, 1e-5});
}

TEST_CASE("attention has the same bits on any number of threads, in memory that is linear in the length") {
  if (on_cuda()) return skip("is about the CPU's threads");
  constexpr std::int64_t length = 1500;
  Random random(4);
  const auto operand = [&] { return random.dense({length, 16}).requires_grad_(); };
  const Tensors inputs{operand(), operand(), operand()};
  const auto run = [&](int threads) {
    set_num_threads(threads);
    const Tensor output = scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], {.is_causal = true});
    Tensors results = autograd::grad({output}, inputs, {inputs[0].detach()});
    results.push_back(output);
    return results;
  };
  const int threads = get_num_threads();
  reset_peak_memory_stats();
  const std::int64_t before = memory_stats().allocated_bytes;
  const Tensors alone = run(1);
  CHECK(memory_stats().peak_allocated_bytes - before < length * length);
  const Tensors shared = run(3);
  set_num_threads(threads);
  for (std::size_t i = 0; i < alone.size(); ++i) expect_equal(shared[i], alone[i]);
}

}  // namespace
}  // namespace kiln::test
