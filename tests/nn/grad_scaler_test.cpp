#include <cmath>

#include "nn/adagrad.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

using amp::GradScaler;

constexpr amp::GradScalerOptions quick{.init_scale = 8, .growth_factor = 4, .growth_interval = 2};

/// A weight whose gradient is `input`.
struct Scaled {
  void backward() { scaler.scale((weight * input).sum()).backward(); }
  void iterate(optim::Optimizer& optimizer) {
    backward();
    scaler.step(optimizer);
    scaler.update();
    optimizer.zero_grad();
  }

  Tensor weight = ones({3}, {.requires_grad = true});
  Tensor input = ones({3});
  GradScaler scaler{quick};
};

TEST_CASE("the scale and the weights take PyTorch's course, eagerly and in a graph") {
  struct Row {
    double input;
    double scale;
    double weight;
  };
  const Row rows[] = {{1, 8, 0.875}, {1, 32, 0.75}, {1, 32, 0.625}, {INFINITY, 16, 0.625},
                      {1, 16, 0.5},  {NAN, 8, 0.5}, {1, 8, 0.375},  {1, 32, 0.25}};
  for (const bool is_captured : {false, true}) {
    Scaled run;
    optim::SGD optimizer({run.weight}, {.lr = 0.125});
    const Graph graph = is_captured ? Graph([&] { run.iterate(optimizer); }) : Graph();
    CHECK(run.scaler.get_scale() == 8);
    for (const Row& row : rows) {
      run.input[1].fill_(row.input);
      is_captured ? graph.replay() : run.iterate(optimizer);
      CHECK(run.scaler.get_scale() == row.scale);
      CHECK(run.scaler.was_step_skipped() == (row.input != 1));
      expect_values(run.weight, {row.weight, row.weight, row.weight});
    }
  }
}

TEST_CASE("a skipped step leaves no trace in a built-in optimizer or a user's, also in a graph") {
  const auto check = [](auto make, bool is_captured) {
    Scaled plain;
    Scaled run;
    auto reference = make(plain.weight);
    auto optimizer = make(run.weight);
    const Graph graph = is_captured ? Graph([&] { run.iterate(optimizer); }) : Graph();
    // The last overflows only when it is scaled.
    for (const double value : {double{NAN}, 2.0, -double{INFINITY}, 3.0, 3e38}) {
      run.input[2].fill_(value);
      is_captured ? graph.replay() : run.iterate(optimizer);
      if (!(std::abs(value) < 10)) continue;
      plain.weight.set_grad(run.input);
      reference.step();
    }
    expect_close(run.weight, plain.weight);
    for (const auto& [name, expected] : reference.state_dict())
      expect_close(optimizer.state_dict()[name], expected);
  };
  for (const bool is_captured : {false, true}) {
    check([](const Tensor& weight) { return optim::AdamW({weight}, {.lr = 0.1}); }, is_captured);
    check([](const Tensor& weight) { return Adagrad({weight}); }, is_captured);
  }
}

TEST_CASE("each optimizer skips for its own gradients, and the scale falls once") {
  Scaled run;
  const Tensor other = ones({3}, {.requires_grad = true});
  optim::SGD overflowing({run.weight}, {.lr = 1});
  optim::SGD sound({other}, {.lr = 1});
  run.input[0].fill_(INFINITY);
  run.backward();
  run.scaler.scale(other.sum()).backward();
  expect_values(other.grad(), {8, 8, 8});
  run.scaler.unscale_(sound);
  expect_values(other.grad(), {1, 1, 1});
  run.scaler.step(overflowing);
  run.scaler.step(sound);
  expect_values(run.scaler.step_skipped(), true);
  run.scaler.update();
  expect_values(run.weight, {1, 1, 1});
  expect_values(other, {0, 0, 0});
  CHECK(run.scaler.get_scale() == 4);
  // An iteration without a step has skipped none.
  run.scaler.unscale_(sound);
  run.scaler.update();
  CHECK(!run.scaler.was_step_skipped());
}

TEST_CASE("the scale stays finite, and a gradient that overflows when it is unscaled skips the step") {
  Scaled run;
  optim::SGD optimizer({run.weight});
  run.scaler = GradScaler({.init_scale = 0x1p127, .growth_interval = 1});
  run.iterate(optimizer);
  CHECK(run.scaler.get_scale() == 0x1p127);
  run.scaler.update(0.25);
  run.weight.set_grad(full({3}, 0x1p127));
  run.scaler.step(optimizer);
  CHECK(run.scaler.was_step_skipped());
  run.scaler.update(tensor({2.0}));
  CHECK(run.scaler.get_scale() == 2);
}

TEST_CASE("a scaler's state loads into a fresh one and into a graph") {
  Scaled first;
  optim::SGD first_optimizer({first.weight});
  first.iterate(first_optimizer);
  NamedTensors state = first.scaler.state_dict();
  for (const bool is_captured : {false, true}) {
    Scaled run{.scaler = GradScaler()};
    optim::SGD optimizer({run.weight});
    const Graph graph = is_captured ? Graph([&] { run.iterate(optimizer); }) : Graph();
    run.scaler.load_state_dict(state);
    is_captured ? graph.replay() : run.iterate(optimizer);
    CHECK(run.scaler.get_scale() == 32);
    CHECK(run.scaler.options().growth_interval == 2);
  }
  CHECK_ERROR(first.scaler.load_state_dict({}), "empty");
  CHECK_ERROR(first.scaler.load_state_dict(first_optimizer.state_dict()), "GradScaler", "scale");
  state.insert_or_assign("scale", tensor(3.0));
  state.insert_or_assign("growth_factor", tensor(1.0));
  CHECK_ERROR(first.scaler.load_state_dict(state), "growth_factor");
  state.insert_or_assign("format_version", tensor(2));
  CHECK_ERROR(first.scaler.load_state_dict(state), "version 2");
  CHECK(first.scaler.get_scale() == 8);
}

TEST_CASE("a scaler that is not enabled only steps") {
  Scaled run{.scaler = GradScaler({.enabled = false})};
  optim::SGD optimizer({run.weight}, {.lr = 1});
  CHECK(run.scaler.scale(run.input).is_same(run.input));
  run.input[0].fill_(INFINITY);
  run.iterate(optimizer);
  expect_values(run.weight, {-INFINITY, 0.0, 0.0});
  CHECK(run.scaler.get_scale() == 1);
  CHECK(run.scaler.state_dict().empty());
}

TEST_CASE("a scaler refuses calls out of order") {
  CHECK_ERROR(GradScaler({.init_scale = 1e39}), "init_scale");
  CHECK_ERROR(GradScaler({.backoff_factor = 1}), "backoff_factor");
  Scaled run;
  GradScaler& scaler = run.scaler;
  optim::SGD optimizer({run.weight});
  CHECK_ERROR(scaler.step(optimizer), "step", "scale(loss)");
  scaler.scale(run.input);
  CHECK_ERROR(scaler.update(), "update", "no inf checks");
  CHECK_ERROR(scaler.step(optimizer), "step", "no inf checks");
  run.backward();
  scaler.unscale_(optimizer);
  CHECK_ERROR(scaler.unscale_(optimizer), "unscale_", "already");
  scaler.step(optimizer);
  CHECK_ERROR(scaler.step(optimizer), "step", "already");
  CHECK_ERROR(scaler.unscale_(optimizer), "unscale_", "after step");
  scaler.update();

  const Tensor half = empty({2}, {.dtype = float16, .requires_grad = true});
  half.set_grad(empty_like(half));
  optim::SGD of_half({half});
  CHECK_ERROR(scaler.step(of_half), "float16", "autocast");
}

TEST_CASE("a graph holds all of an iteration's unscaling, stepping and updating, or none") {
  Scaled run;
  optim::SGD optimizer({run.weight}, {.lr = 0.25});
  const Graph backward([&] { run.backward(); });
  const auto finish = [&] {
    run.scaler.step(optimizer);
    run.scaler.update();
  };
  const Graph part([&] { run.scaler.unscale_(optimizer); });
  CHECK_ERROR(part.replay(), "Graph::replay", "update");
  const Graph whole(finish);
  for (int i = 0; i < 3; ++i) {
    backward.replay();
    i == 1 ? whole.replay() : finish();
  }
  expect_values(run.weight, {0.25, 0.25, 0.25});

  run.scaler.unscale_(optimizer);
  CHECK_ERROR(Graph(finish), "step", "before the capture");
  CHECK_ERROR(whole.replay(), "Graph::replay", "middle");
  CHECK_ERROR(Graph([&] { run.scaler.get_scale(); }), "get_scale");
  run.scaler = GradScaler();
  CHECK_ERROR(backward.replay(), "Graph::replay", "GradScaler", "assigned");
}

}  // namespace
}  // namespace kiln::test
