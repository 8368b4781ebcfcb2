// A replay does what the step does.

#include <kiln/graph.h>

#include <thread>

#include "support/schedule.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

namespace F = nn::functional;

/// Two layers with dropout, and SGD with momentum whose rate is a tensor.
struct Trainer {
  Tensor step(const Tensor& inputs, const Tensor& labels) {
    const Tensor hidden = F::dropout(inputs.matmul(weights[0]).relu(), 0.25);
    const Tensor loss = F::cross_entropy(hidden.matmul(weights[1]), labels);
    loss.backward();
    const NoGradGuard no_grad;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (velocities.size() == i) {
        const NoCaptureGuard once;
        velocities.push_back(zeros_like(weights[i]));
      }
      weights[i].sub_(velocities[i].mul_(0.9).add_(weights[i].grad()) * rate);
      weights[i].set_grad({});
    }
    return loss.detach();
  }

  std::vector<Tensor> weights{randn({6, 8}, {.requires_grad = true}), randn({8, 3}, {.requires_grad = true})};
  std::vector<Tensor> velocities;
  Tensor rate = full({}, 0.1);
};

TEST_CASE("replayed training equals eager training, with new batches, masks and learning rates") {
  const WithPasses exact(exact_passes);
  const auto train = [](bool is_graph) {
    manual_seed(1);
    Trainer trainer;
    const Tensor inputs = zeros({4, 6});
    const Tensor labels = zeros({4}, {.dtype = int64});
    Tensor loss;
    const auto step = [&] { loss = trainer.step(inputs, labels); };
    const Graph graph = is_graph ? Graph(step) : Graph();
    std::vector<Tensor> results;
    for (int i = 0; i < 4; ++i) {
      inputs.copy_(randn({4, 6}));
      labels.copy_(tensor({i % 3, 1, 2, 0}));
      trainer.rate.fill_(0.1 / (i + 1));
      is_graph ? graph.replay() : step();
      results.push_back(loss.clone());
    }
    results.insert(results.end(), trainer.weights.begin(), trainer.weights.end());
    return results;
  };
  const std::vector<Tensor> eager = train(false);
  const std::vector<Tensor> replayed = train(true);
  for (std::size_t i = 0; i < eager.size(); ++i) expect_equal(replayed[i], eager[i]);
}

TEST_CASE("a capture runs nothing, and its results are zeros until a replay") {
  const Tensor count = ones({2});
  Tensor twice;
  const Graph graph([&] {
    CHECK(is_capturing());
    twice = count.add_(1) * 2;
  });
  CHECK(!is_capturing());
  CHECK(graph.size() == 1);
  CHECK(graph.device() == default_device());
  expect_values(count, {1, 1});
  expect_values(twice, {0, 0});
  graph.replay();
  graph.replay();
  expect_values(twice, {6, 6});
}

TEST_CASE("each replay draws the numbers that eager operations would, under the seed of the moment") {
  Tensor first;
  Tensor second;
  manual_seed(5);
  const Graph graph([&] {
    first = rand({5});
    second = rand({5});
  });
  CHECK(get_rng_state().offset == 0);
  manual_seed(7);
  const Tensor expected[] = {rand({5}), rand({5}), rand({5}), rand({5}), rand({5})};
  manual_seed(7);
  for (const int i : {0, 2}) {
    graph.replay();
    expect_equal(first, expected[i]);
    expect_equal(second, expected[i + 1]);
  }
  expect_equal(rand({5}), expected[4]);
}

TEST_CASE("data from the host is a constant that each replay starts from") {
  const Tensor x = tensor({10.0, 20.0});
  Tensor result;
  const Graph graph([&] {
    const Tensor scratch = x * 3;
    const Tensor listed = tensor({1.0, 2.0}).add_(scratch);
    const Tensor on_host = tensor(2.0, {.device = Device()});
    result = listed * on_host + tensor(std::vector<float>{5, 6});
  });
  for (int i = 0; i < 2; ++i) {
    graph.replay();
    expect_values(result, {67, 130});
  }
}

TEST_CASE("a graph keeps its memory from other tensors, and its results outlive it") {
  std::vector<float> lent{1, 2, 3};
  bool is_given_back = false;
  Tensor factor = full({3}, 2.0);
  Tensor addend = on_cuda() ? tensor(lent)
                            : from_blob(lent.data(), {3}, {.deleter = [&](void*) { is_given_back = true; }});
  Tensor result;
  Graph graph([&] { result = (factor * factor + addend) * factor; });
  factor = addend = Tensor();
  empty_cache();
  const Tensor others[] = {full({3}, 7.0), full({3}, 7.0), full({3}, 7.0), full({3}, 7.0)};
  graph.replay();
  CHECK(!is_given_back);
  graph = Graph();
  CHECK(is_given_back == !on_cuda());
  empty_cache();
  expect_values(result, {10, 12, 14});
  for (const Tensor& other : others) expect_values(other, {7, 7, 7});
  CHECK_ERROR(graph.replay(), "Graph::replay", "no step");
}

TEST_CASE("a step reuses its memory, a replay allocates none, and the pool goes with the graph") {
  constexpr std::int64_t bytes = 4 << 20;
  const Tensor x = zeros({bytes / 4});
  empty_cache();
  const std::int64_t before = memory_stats().reserved_bytes;
  {
    const Graph graph([&] {
      Tensor y = x;
      for (int i = 0; i < 50; ++i) y = y + 1;
    });
    CHECK(memory_stats().reserved_bytes - before <= 5 * bytes);
  }
  CHECK(memory_stats().reserved_bytes == before);

  const Tensor small = ones({100});
  Tensor total;
  const Graph graph([&] { total = (small + 1).sum(); });
  const std::int64_t allocations = memory_stats().allocations;
  graph.replay();
  CHECK(memory_stats().allocations == allocations);
  expect_values(total, 200);
}

TEST_CASE("a product by a vendor's library is replayed") {
  constexpr std::int64_t size = 16;
  const Tensor a = ones({size, size});
  Tensor product;
  const Graph graph([&] { product = a.matmul(a.t()); });
  for (const int value : {2, 3}) {
    a.fill_(value);
    graph.replay();
    expect_values(product.min(), value * value * size);
    expect_values(product.max(), value * value * size);
  }
}

TEST_CASE("bad data in a replay is an error, and the next replay works") {
  const Tensor table = tensor({5.0, 6.0});
  const Tensor index = tensor({2});
  Tensor picked;
  const Graph graph([&] { picked = table.index_select(0, index); });
  const Stream side(default_device());
  const StreamGuard guard(side);
  CHECK_ERROR(graph.replay(), "index_select", "out of range");
  index.fill_(1);
  graph.replay();
  expect_values(picked, {6});
}

TEST_CASE("backward notices what a replay has overwritten") {
  const Tensor state = ones({2});
  const Tensor input = ones({2});
  Tensor result;
  const Graph graph([&] { result = state.add_(input) * 2; });
  const Tensor weight = ones({2}, {.requires_grad = true});
  const Tensor losses[] = {(weight * state).sum(), (weight * result).sum(), (weight * input).sum()};
  graph.replay();
  CHECK_ERROR(losses[0].backward(), "backward", "mul");
  CHECK_ERROR(losses[1].backward(), "backward", "mul");
  losses[2].backward();
  expect_values(weight.grad(), {1, 1});
}

TEST_CASE("one graph may go back through the forward pass of another") {
  const Tensor x = ones({2}, {.requires_grad = true});
  Tensor loss;
  const Graph forward([&] { loss = ((x + 1) * (x + 1)).sum(); });
  const Graph backward([&] { loss.backward(); });
  x.detach().fill_(4);
  forward.replay();
  backward.replay();
  expect_values(x.grad(), {10, 10});
}

TEST_CASE("threads capture and replay side by side, and take turns with a shared graph") {
  const Device device = default_device();
  const Tensor shared_count = zeros({3});
  const Graph shared([&] { shared_count.copy_(shared_count + 1); });
  std::vector<Tensor> totals(3);
  std::vector<std::thread> threads;
  threads.reserve(totals.size());
  for (int t = 0; t < 3; ++t) {
    threads.emplace_back([&, t] {
      const StreamGuard guard{Stream(device)};
      const Tensor total = zeros({3});
      for (int round = 0; round < 3; ++round) {
        const Graph own([&] { total.copy_(total + (t + 1)); });
        for (int i = 0; i < 5; ++i) {
          own.replay();
          shared.replay();
          total.add_(10);
        }
      }
      synchronize();
      totals[t] = total;
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int t = 0; t < 3; ++t) expect_values(totals[t][0], 15 * (t + 11));
  expect_values(shared_count, {45, 45, 45});
}

}  // namespace
}  // namespace kiln::test
