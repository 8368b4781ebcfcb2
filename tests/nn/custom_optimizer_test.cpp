#include <cmath>

#include "nn/adagrad.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

/// Runs any update.
struct Improvised : optim::CustomOptimizer {
  using Body = std::function<void(const optim::Update&)>;

  Improvised(TensorList parameters, const std::vector<optim::NamedOption>& options,
             const std::vector<optim::NamedState>& state = {}, Body step = {})
      : CustomOptimizer("Improvised", parameters, options, state), body(std::move(step)) {}
  void update(const optim::Update& x) override { body(x); }

  Body body;
};

TEST_CASE("a user's Adagrad has PyTorch's values, across a resumption and skipped steps") {
  const Tensor weight = tensor({1.0, -2.0, 0.5}).requires_grad_();
  const Tensor unused = ones({2}, {.requires_grad = true});
  Adagrad first({weight, unused});
  weight.set_grad(tensor({3.0, -1.0, 0.25}));
  first.step();
  weight.set_grad(full({3}, NAN));
  first.step_unless(tensor(true));
  weight.set_grad(tensor({0.5, 2.0, -0.5}));
  first.step_unless(tensor(false));

  Adagrad resumed({weight, unused}, 7);
  resumed.load_state_dict(first.state_dict());
  weight.set_grad(tensor({-0.1, 0.1, 4.0}));
  resumed.step();
  expect_values(weight, {0.892167207, -1.97092882, 0.450579476}, Tolerance{0, 5e-7});
  const NamedTensors state = resumed.state_dict();
  expect_values(state["state.0.step"], 3);
  expect_values(state["state.1.step"], 0);
  expect_values(state["state.1.sum"], {0.25, 0.25});
  Improvised other({weight, unused}, {{"lr", 1}, {"lr_decay", 1}}, {{"sum"}});
  CHECK_ERROR(other.load_state_dict(state), "the state of 'Adagrad'", "this Improvised");
}

TEST_CASE("a user's optimizer has groups and states of other shapes, and follows its module") {
  nn::Linear net(3, 2);
  const auto rows = [](const Dims& shape) { return Dims{shape[0]}; };
  std::vector<double> seen;
  Improvised optimizer(
      {net.weight}, {{"lr", 1}, {"gain", 2}}, {{"rows", 5, rows}}, [&](const optim::Update& x) {
        const Tensor state = x.state("rows");
        CHECK(state.device() == x.parameter.device());
        CHECK(state.dtype() == x.grad.dtype());
        seen.insert(seen.end(),
                    {x.lr.item<double>(), x.option("gain").item<double>(), state[1].item<double>()});
        state.fill_(6);
      });
  CHECK(optimizer.add_param_group({net.bias}, {{"gain", 3}}) == 1);
  const auto step = [&] {
    for (const Tensor& parameter : net.parameters()) parameter.set_grad(empty_like(parameter).zero_());
    optimizer.step();
  };
  step();
  net.to(Device(), float64);
  optimizer.set_lr(4, 1);
  step();
  CHECK(seen == std::vector<double>{1, 2, 5, 1, 3, 5, 1, 2, 6, 4, 3, 6});
  expect_equal(optimizer.state_dict()["state.0.rows"],
               tensor({6, 6}, {.dtype = float64, .device = Device()}));
}

TEST_CASE("replays of a user's optimizer count steps and follow its options") {
  const Tensor eager = tensor({1.0, -2.0, 0.5}).requires_grad_();
  // Its state is made at its first step, which is the captured one.
  const Tensor captured = eager.detach().clone();
  Adagrad eager_optimizer({eager});
  Adagrad optimizer({captured});
  const Tensor gradient = tensor({3.0, -1.0, 0.25});
  for (const Tensor& weight : {eager, captured}) weight.requires_grad_().set_grad(gradient);
  const Graph graph([&] { optimizer.step(); });
  for (const double number : {0.1, 0.5, 0.02}) {
    for (Adagrad* each : {&optimizer, &eager_optimizer}) {
      each->set_lr(number);
      each->set_option("lr_decay", number);
    }
    graph.replay();
    eager_optimizer.step();
    expect_close(captured, eager);
  }
  expect_values(optimizer.state_dict()["state.0.step"], 3);
}

TEST_CASE("a replay refuses a number that the update read on the host, once it has changed") {
  const Tensor weight = tensor({1.0, 2.0, 3.0}).requires_grad_();
  weight.set_grad(ones({3}));
  Improvised optimizer({weight}, {{"lr", 1}});
  optimizer.body = [&](const optim::Update& x) {
    CHECK_ERROR(x.lr.item<double>(), "Graph");
    x.parameter.sub_(optimizer.lr());
  };
  const Graph graph([&] { optimizer.step(); });
  graph.replay();
  optimizer.set_lr(2);
  CHECK_ERROR(graph.replay(), "Graph::replay", "the lr of Improvised", "Update");
  expect_values(weight, {0, 1, 2});
}

TEST_CASE("a user's optimizer is told of its mistakes") {
  const Tensor weight = ones({3}, {.requires_grad = true});
  weight.set_grad(ones({3}));
  CHECK_ERROR((Improvised({weight}, {{"rate", 1}})), "Improvised", "'lr'");
  CHECK_ERROR((Improvised({weight}, {{"lr", 1}, {"lr", 2}})), "'lr'", "twice");
  CHECK_ERROR((Improvised({weight}, {{"lr", 1}, {"beta", NAN}})), "beta", "nan");
  CHECK_ERROR((Improvised({weight}, {{"lr", 1}}, {{"step"}})), "'step'", "state_dict");
  Improvised optimizer({weight}, {{"lr", 1}}, {}, [](const optim::Update& x) { x.state("sum"); });
  CHECK_ERROR((optimizer.add_param_group({}, {{"rate", 1}})), "no option 'rate'");
  CHECK_ERROR(optimizer.step(), "no state 'sum'");
  optimizer.body = [](const optim::Update& x) { x.lr.fill_(3); };
  CHECK_ERROR(optimizer.step(), "written to an option");
  optim::Optimizer sliced = std::move(optimizer);
  CHECK_ERROR(sliced.step(), "Improvised", "pointer");
}

}  // namespace
}  // namespace kiln::test
