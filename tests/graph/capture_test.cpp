// What a capture refuses, and how it treats streams and other devices.

#include <kiln/graph.h>

#include "support/testing.h"

#if __has_include(<cuda.h>)
#include "cuda/simulation.h"
#endif

namespace kiln::test {
namespace {

using Step = std::function<void()>;

TEST_CASE("what cannot be captured says so, and leaves everything usable") {
  const Tensor x = tensor({1, 0, 1});
  const Tensor count = zeros({});
  const Graph inner([] {});
  const std::pair<const char*, Step> cases[] = {
      {"item", [&] { x[0].item(); }},
      {"tolist", [&] { x.tolist(); }},
      {"to_vector", [&] { x.to_vector<int>(); }},
      {"print", [&] { to_string(x); }},
      {"data_ptr", [&] { x.data_ptr<std::int64_t>(); }},
      {"nonzero", [&] { x.nonzero(); }},
      {"masked_select", [&] { x.masked_select(x > 0); }},
      {"index", [&] { x.index({x > 0}); }},
      {"index", [&] { x.index({x[0]}); }},
      {"repeat_interleave", [&] { x.repeat_interleave(x); }},
      {"one_hot", [&] { nn::functional::one_hot(x); }},
      {"equal", [&] { x.equal(x); }},
      {"allclose", [&] { x.allclose(x); }},
      {"randperm", [] { randperm(3); }},
      {"manual_seed", [] { manual_seed(1); }},
      {"save", [&] { save(x, "/nonexistent/x.npy"); }},
      {"synchronize", [] { synchronize(); }},
      {"Stream::query", [] { current_stream().query(); }},
      {"Stream::native", [] { current_stream().native(); }},
      {"Graph::replay", [&] { inner.replay(); }},
  };
  for (const auto& entry : cases) {
    const Step step = [&] {
      count.add_(1);
      entry.second();
    };
    CHECK_ERROR(Graph(step), entry.first, "cannot be captured");
    CHECK(!is_capturing());
  }
  CHECK_ERROR(Graph([] { Graph([] {}); }), "Graph", "another graph");
  CHECK_ERROR(Graph(Step()), "Graph", "empty function");
  inner.replay();
  expect_values(count, 0);
}

TEST_CASE("a step may catch a refusal and go on") {
  const Tensor x = ones({});
  const Graph graph([&] {
    CHECK_THROWS_AS(x.add_(1).item(), Error);
    x.mul_(3);
  });
  graph.replay();
  expect_values(x, 6);
}

TEST_CASE("the gradients of a failed capture add nothing to the next backward") {
  const Tensor w = ones({2}, {.requires_grad = true});
  const Step step = [&] {
    const Tensor loss = (w * 3).sum();
    loss.backward();
    loss.item();
  };
  CHECK_ERROR(Graph(step), "item");
  step();
  expect_values(w.grad(), {3, 3});
}

TEST_CASE("a capture that runs out of memory can be tried again") {
  const Tensor x = ones({1000});
  Tensor y;
  const Step step = [&] { y = x + 1; };
  set_memory_limit(memory_stats().allocated_bytes + 1000);
  CHECK_THROWS_AS(Graph{step}, OutOfMemoryError);
  set_memory_limit(std::nullopt);
  Graph(step).replay();
  expect_values(y[999], 2);
}

TEST_CASE("a step whose replays would go on using a tensor that it has dropped is refused") {
  Tensor x = ones({2});
  CHECK_ERROR(Graph([&] { x = x + 1; }), "Graph", "replaces", "copy_");

  const Tensor w = ones({2}, {.requires_grad = true});
  (w * 3).sum().backward();
  const Step step = [&] {
    (w * 3).sum().backward();
    w.set_grad({});
  };
  CHECK_ERROR(Graph(step), "Graph", "clear the gradients");
  // Nothing sees what it computes.
  CHECK(Graph(step).size() == 0);
}

TEST_CASE("work that is left out of a capture runs once, and cannot use the step's tensors") {
  const Tensor x = ones({});
  const Graph graph([&] {
    const Tensor made = x * 2;
    const NoCaptureGuard outside;
    CHECK(!is_capturing());
    CHECK(x.add_(1).item<int>() == 2);
    CHECK_ERROR(made + 1, "add", "no values");
    CHECK_ERROR(made.item(), "item", "no values");
  });
  graph.replay();
  expect_values(x, 2);
}

TEST_CASE("the work of other streams is captured in the program's order") {
  const Tensor x = ones({2});
  const Stream main = current_stream();
  const Stream side(default_device());
  Event before;
  before.record();
  Event inside;
  const Graph graph([&] {
    side.wait_event(before);
    x.add_(1);
    side.wait_stream(main);
    {
      const StreamGuard guard(side);
      x.mul_(5);
      inside.record();
    }
    main.wait_event(inside);
    x.add_(1);
  });
  CHECK(current_stream() == main);
  CHECK_ERROR(inside.synchronize(), "Event", "captured");
  graph.replay();
  expect_values(x, {11, 11});
}

TEST_CASE("a graph on a GPU reads pinned memory at each replay, and refuses other tensors of the host") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Tensor x = zeros({2});
  const Tensor pinned = ones({2}, {.pin_memory = true});
  const Graph graph([&] { x.copy_(pinned); });
  pinned.fill_(4);
  graph.replay();
  expect_values(x, {4, 4});

  const Tensor pageable = ones({2}, {.device = Device()});
  CHECK_ERROR(Graph([&] { x.cpu(); }), "copy", "cannot be captured", "host");
  CHECK_ERROR(Graph([&] { pinned.copy_(x, true); }), "copy", "cannot be captured", "host");
  CHECK_ERROR(Graph([&] { x.copy_(pageable); }), "cannot be captured", "on cpu");
  CHECK_ERROR(Graph([&] { x.mul_(pageable[0]); }), "cannot be captured", "on cpu");
  CHECK_ERROR(Graph([&] { pageable.add_(1); }), "add", "cannot be captured", "on cpu");
  CHECK_ERROR(Graph([&] { x.add_(1); }, {.device = Device()}), "add", "in a Graph on cpu", "cuda");
  expect_values(pageable, {1, 1});
}

#if __has_include(<cuda.h>)
TEST_CASE("a replay on a GPU is one launch of a graph, and waits for nothing") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const Tensor x = ones({2});
  const Graph graph([&] { x.copy_(x * 2 + 1); });
  const DriverCounts counts;
  graph.replay();
  CHECK(counts.of(&KilnSimCounters::graph_launches) == 1);
  CHECK(counts.of(&KilnSimCounters::launches) == 0);
  CHECK(counts.of(&KilnSimCounters::copies) == 0);
  CHECK(counts.of(&KilnSimCounters::synchronizations) == 0);
  expect_values(x, {3, 3});
}
#endif

}  // namespace
}  // namespace kiln::test
