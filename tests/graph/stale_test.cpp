// A replay gives what another call of the step would, or refuses: variables and tensors that change.

#include <deque>
#include <thread>

#include "graph/stepper.h"

namespace kiln::test {
namespace {

TEST_CASE("state that a step carries in a variable is refused at the replay that would lose it") {
  const Tensor initial = ones({2});
  Tensor x = initial;
  std::vector<Tensor> list{initial};
  std::deque<Tensor> queue{initial};
  std::optional<Tensor> maybe = initial;
  const Tensor in_place = initial.detach();
  const Tensor matrix = ones({2, 2});
  Tensor row = matrix;
  Tensor cache = empty({0});
  const std::function<void()> steps[] = {
      [&] { x = x * 2; },
      // NOLINTNEXTLINE(performance-unnecessary-value-param): taking the handle is what is tested
      [&] { x = [](Tensor taken) { return taken * 2; }(std::move(x)); },
      [&] { row = row.mm(matrix); },
      [&] { list = std::vector{list[0] * 2}; },
      [&] { maybe.emplace(*maybe * 2); },
      [&] { in_place.set_data(in_place * 2); },
      [&] {
        cache = cat({cache, initial});
      },
      [&] {
        queue.push_back(queue.front() * 2);
        queue.pop_front();
      },
  };
  for (const auto& step : steps) {
    CAPTURE(&step - steps);
    x = initial;
    const Graph graph(step);
    graph.replay();
    CHECK_ERROR(graph.replay(), "Graph::replay", "x.copy_(y)");
  }
  expect_values(x, {1, 1});
  expect_values(queue.front(), {2, 2});
}

TEST_CASE("a swap in a step is refused, unless two graphs take turns") {
  Tensor u = ones({2});
  Tensor v = zeros({2});
  const auto step = [&] {
    v.copy_(u * 2);
    std::swap(u, v);
  };
  const Graph even(step);
  const Graph odd(step);
  CHECK_ERROR(odd.replay(), "Graph::replay", "std::swap");
  for (const int expected : {4, 16}) {
    even.replay();
    CHECK_ERROR(even.replay(), "Graph::replay", "std::swap");
    odd.replay();
    expect_values(u, {expected, expected});
  }
}

TEST_CASE("carried state may be copied back, or set back, between replays") {
  expect_replay_is_eager([](bool is_captured) {
    const Tensor slot = ones({2});
    const Tensor start = ones({2});
    Tensor x = slot;
    Tensor y = start;
    const Stepper step(is_captured, [&] {
      x = x * 2;
      y = y + x;
    });
    for (int i = 0; i < 3; ++i) {
      if (i != 0) y = start;
      step();
      slot.copy_(x);
    }
    return y;
  });
}

TEST_CASE("a variable that the step only assigns may have held anything") {
  expect_replay_is_eager([](bool is_captured) {
    const Tensor input = ones({2, 2});
    Tensor out = input;
    Tensor alias = input;
    Tensor same = input;
    std::vector<Tensor> growing{input};
    const Stepper step(is_captured, [&] {
      same = same.add_(1).detach();
      alias = input.view(alias.shape());
      alias = alias * 2;
      growing.push_back(growing.front() * 2);
      out = input.mm(alias) + growing.back();
    });
    step(3);
    return out;
  });
}

TEST_CASE("an input that is assigned between replays is refused until it is put back") {
  const Tensor first = ones({2});
  Tensor x = first;
  Tensor other = full({2}, 3.0);
  Tensor y;
  const Graph graph([&] { y = x * 2; });
  std::swap(x, other);
  CHECK_ERROR(graph.replay(), "Graph::replay", "float32", "[2]", "assigned", "copy_");
  expect_values(y, {0, 0});
  x = first.view({2});
  graph.replay();
  x = first.clone();
  graph.replay();
  expect_values(y, {2, 2});
  x.add_(1);
  CHECK_ERROR(graph.replay(), "Graph::replay", "assigned");
}

TEST_CASE("one variable may hand several graphs their inputs") {
  Tensor x;
  Tensor y;
  std::vector<Graph> graphs;
  for (const double value : {1, 2, 3}) {
    x = full({2}, value);
    graphs.emplace_back([&] { y = x * 2; });
  }
  for (const int i : {1, 0, 2}) {
    graphs[i].replay();
    expect_values(y, {2 * i + 2, 2 * i + 2});
  }
}

TEST_CASE("a replay assigns the step's results again") {
  expect_replay_is_eager([](bool is_captured) {
    const Tensor x = ones({2});
    Tensor y;
    const Stepper step(is_captured, [&] { y = x.add_(1) * 2; });
    step();
    step.eagerly();
    step();
    y.set_data(y.narrow(0, 0, 1));
    step();
    return y;
  });
}

TEST_CASE("a tensor that is given other memory is refused, also after the step's variable has gone") {
  const Tensor w = ones({2});
  Tensor y;
  const Graph reads([&y, w] { y = w * 2; });
  const Graph writes([w] { w.add_(1); });
  w.set_data(w.clone());
  reads.replay();
  CHECK_ERROR(writes.replay(), "Graph::replay", "set_data");
  w.set_data(w * 2);
  CHECK_ERROR(reads.replay(), "Graph::replay", "set_data", "copy_");
}

TEST_CASE("an input whose layout is changed in place is refused until that is undone") {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  Tensor y;
  const Graph graph([&] { y = x * 2; });
  x.t_();
  CHECK_ERROR(graph.replay(), "Graph::replay", "such as t_");
  x.t_();
  graph.replay();
  expect_values(y, {{2, 4}, {6, 8}});
}

TEST_CASE("a graph forgets a variable that dies, on any thread, and one that takes its address is another") {
  std::optional<Tensor> x = ones({2});
  std::optional<Tensor> y = Tensor();
  Tensor z;
  const Graph graph([&] { z = *y = *x * 2; });
  *x = Tensor();
  std::thread([&] {
    x.reset();
    y.reset();
  }).join();
  x = y = zeros({2});
  graph.replay();
  expect_values(*y, {0, 0});
  expect_values(z, {2, 2});
}

}  // namespace
}  // namespace kiln::test
