// A replay gives what another call of the step would, or refuses: modules, gradients and optimizers.

#include "graph/stepper.h"

namespace kiln::test {
namespace {

/// Two parameters, of which the optimizer has the first.
struct Fit {
  void backward() const { (w * w + b).sum().backward(); }
  void step() {
    backward();
    sgd.step();
    sgd.zero_grad();
    b.set_grad({});
  }

  Tensor w = ones({2}, {.requires_grad = true});
  Tensor b = ones({2}, {.requires_grad = true});
  optim::SGD sgd{{w}, {.lr = 0.125}};
};

TEST_CASE("a module that is converted after the capture stops a training graph, and only that") {
  nn::Conv2d conv(2, 1, 2);
  const Tensor x = arange(8.0).view({1, 2, 2, 2});
  optim::SGD sgd(conv.parameters(), {.lr = 0.125});
  const Graph training([&] {
    conv(x).sum().backward();
    sgd.step();
    sgd.zero_grad();
  });
  Tensor y;
  const Graph inference([&] { y = conv(x).detach(); });
  conv.to(float32).to(default_device());
  training.replay();
  conv.to(channels_last);
  CHECK_ERROR(training.replay(), "Graph::replay", "Module::to", "capture the step again");
  inference.replay();
  expect_close(y, conv(x), Tolerance{1e-5, 1e-5});
  conv.weight.detach().add_(1);
  CHECK_ERROR(inference.replay(), "Graph::replay", "Module::to");
}

TEST_CASE("a parameter that is replaced, frozen or thawed after the capture is refused") {
  nn::Linear linear(2, 2);
  linear.bias.requires_grad_(false);
  const Tensor x = ones({1, 2});
  const Graph graph([&] {
    linear.zero_grad();
    linear(x).sum().backward();
  });
  linear.weight.requires_grad_(false);
  CHECK_ERROR(graph.replay(), "Graph::replay", "frozen");
  linear.requires_grad_(true);
  CHECK_ERROR(graph.replay(), "Graph::replay", "thawed");
  linear.bias.requires_grad_(false);
  graph.replay();
  expect_values(linear.weight.grad(), {{1, 1}, {1, 1}});
  linear.weight = zeros({2, 2}, {.requires_grad = true});
  CHECK_ERROR(graph.replay(), "Graph::replay", "assigned");
}

TEST_CASE("an optimizer that has changed in what no replay reads is refused, and nothing has run") {
  Fit fit;
  const Graph graph([&] { fit.step(); });
  fit.sgd.set_options({.lr = 0.125, .momentum = 0.5});
  CHECK_ERROR(graph.replay(), "Graph::replay", "momentum", "group 0", "capture the step again");
  expect_values(fit.w, {1, 1});
  fit.sgd.set_options({.lr = 0.125});
  fit.sgd.add_param_group(std::vector<Tensor>{}, {.momentum = 0.5});
  fit.sgd.add_param_group({ones({2}, {.requires_grad = true})}, {});
  graph.replay();
  expect_values(fit.w, {0.75, 0.75});
  fit.sgd.add_param_group({fit.b}, {});
  CHECK_ERROR(graph.replay(), "Graph::replay", "group 3 was added");
  fit.sgd = optim::SGD({fit.w}, {.lr = 1});
  CHECK_ERROR(graph.replay(), "Graph::replay", "another optimizer");
}

TEST_CASE("every other option takes effect between replays, and momentum may rest") {
  expect_replay_is_eager([](bool is_captured) {
    Fit fit;
    fit.sgd.set_options({.lr = 0.125, .momentum = 0.5});
    const Stepper step(is_captured, [&] { fit.step(); });
    for (const optim::SGDOptions& options : {optim::SGDOptions{.lr = 0.125, .dampening = 0.5},
                                             {.lr = 0.125, .momentum = 0.5, .dampening = 0.5},
                                             {.lr = 0.25, .weight_decay = 0.5},
                                             {.lr = 0.125, .momentum = 0.25, .nesterov = true}}) {
      fit.sgd.set_options(options);
      step(2);
    }
    return fit.w;
  });
}

TEST_CASE("a graph outlives its optimizer") {
  auto fit = std::make_unique<Fit>();
  const Tensor w = fit->w;
  const Graph graph([&] { fit->step(); });
  fit.reset();
  graph.replay();
  expect_values(w, {0.75, 0.75});
}

TEST_CASE("backward may be captured alone, however the gradients are cleared outside") {
  for (const bool has_gradient : {false, true}) {
    for (const bool set_to_none : {false, true}) {
      expect_replay_is_eager([&](bool is_captured) {
        Fit fit;
        fit.b.requires_grad_(false);
        if (has_gradient) fit.w.set_grad(zeros({2}));
        const Stepper backward(is_captured, [&] { fit.backward(); });
        for (int i = 0; i < 3; ++i) {
          backward();
          fit.sgd.step();
          fit.sgd.zero_grad(set_to_none);
        }
        return fit.w;
      });
    }
  }
}

TEST_CASE("a step may clear the gradients first in either way, after a warm-up, or in a second graph") {
  for (const bool set_to_none : {false, true}) {
    for (const bool warms_up : {false, true}) {
      expect_replay_is_eager([&](bool is_captured) {
        Fit fit;
        fit.b.requires_grad_(false);
        Tensor loss;
        const auto body = [&] {
          fit.sgd.zero_grad(set_to_none);
          const Tensor sum = (fit.w * fit.w).sum();
          sum.backward();
          fit.sgd.step();
          loss = is_capturing() ? sum.detach() : sum;
        };
        if (warms_up) body();
        Stepper(is_captured, body)(3);
        return fit.w;
      });
    }
  }
  expect_replay_is_eager([](bool is_captured) {
    Fit fit;
    fit.b.requires_grad_(false);
    const Stepper backward(is_captured, [&] { fit.backward(); });
    const Stepper update(is_captured, [&] {
      fit.sgd.step();
      fit.sgd.zero_grad();
    });
    for (int i = 0; i < 3; ++i) {
      backward();
      update();
    }
    return fit.w;
  });
}

TEST_CASE("a gradient that the step makes and uses is overwritten, as in PyTorch's graphs") {
  Fit fit;
  fit.b.requires_grad_(false);
  const Graph graph([&] {
    fit.backward();
    fit.sgd.step();
  });
  graph.replay();
  graph.replay();
  expect_values(fit.w, {0.5625, 0.5625});
}

TEST_CASE("a gradient that a replay would ignore is refused") {
  Fit fit;
  const Graph backward([&] { fit.backward(); });
  backward.replay();
  CHECK_ERROR(backward.replay(), "Graph::replay", "clear the gradients");

  const Graph update([&] { fit.sgd.step(); });
  update.replay();
  fit.sgd.zero_grad();
  CHECK_ERROR(update.replay(), "Graph::replay", "zero_grad(false)");
  fit.backward();
  CHECK_ERROR(update.replay(), "Graph::replay", "zero_grad(false)");
}

TEST_CASE("a leaf that the step makes gets a new gradient from each replay") {
  const Tensor x = ones({2});
  Tensor leaf;
  const Graph graph([&] {
    leaf = x.add_(1).detach().requires_grad_();
    (leaf * leaf).sum().backward();
  });
  graph.replay();
  graph.replay();
  expect_values(leaf.grad(), {6, 6});
}

}  // namespace
}  // namespace kiln::test
