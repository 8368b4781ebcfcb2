// The reference is the same computation without a checkpoint.

#include "model/files.h"
#include "support/schedule.h"

namespace kiln::test {
namespace {

using StepForward = std::function<Tensor(const Tensor&)>;

/// Everything that a step leaves behind, and the next random number.
std::vector<Tensor> results_of_step(const nn::Module& module, const StepForward& forward,
                                    const Tensor& input) {
  manual_seed(5);
  const Tensor output = forward(input);
  (output * output).sum().backward();
  std::vector<Tensor> results{output.detach(), rand({2})};
  for (const Tensor& parameter : module.parameters()) results.push_back(parameter.grad());
  for (const Tensor& buffer : module.buffers()) results.push_back(buffer);
  return results;
}

void expect_same_results(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    expect_equal(actual[i], expected[i]);
  }
}

nn::Sequential noisy_layers() {
  manual_seed(1);
  return nn::Sequential(nn::Linear(4, 4), nn::BatchNorm2d(4), nn::Dropout(0.3), nn::Linear(4, 4), nn::ReLU(),
                        nn::Dropout(0.3), nn::Linear(4, 4));
}

TEST_CASE("checkpoints change no gradient, running statistic or random number, however they nest") {
  const Tensor input = randn({3, 4, 2, 4});
  const std::vector<std::function<Tensor(const nn::Sequential&, const Tensor&)>> ways{
      [](const auto& net, const Tensor& x) { return checkpoint_activations(net, x); },
      [](const auto& net, const Tensor& x) { return checkpoint_sequential(net, 3, x); },
      [](const auto& net, const Tensor& x) {
        return checkpoint_activations([&net](const Tensor& y) { return checkpoint_sequential(net, 7, y); },
                                      x);
      }};
  const nn::Sequential plain = noisy_layers();
  const std::vector<Tensor> expected = results_of_step(plain, std::cref(plain), input);
  for (const auto& way : ways) {
    const nn::Sequential net = noisy_layers();
    int hook_calls = 0;
    for (const Tensor& parameter : net.parameters())
      register_post_accumulate_grad_hook(parameter, [&](const Tensor&) { ++hook_calls; });
    expect_same_results(results_of_step(
                            net, [&](const Tensor& x) { return way(net, x); }, input),
                        expected);
    CHECK(hook_calls == 8);
  }
  CHECK_ERROR(checkpoint_sequential(plain, 8, input), "checkpoint_sequential", "from 1 to");
}

TEST_CASE("a checkpoint is recomputed under the autocast of its forward pass") {
  const Tensor input = randn({3, 4, 2, 4});
  std::vector<std::vector<Tensor>> results;
  for (const bool is_checkpointed : {false, true}) {
    manual_seed(1);
    const nn::Sequential net(nn::Linear(4, 4), nn::Linear(4, 4));
    const auto forward = [&](const Tensor& x) {
      const AutocastGuard autocast(bfloat16);
      return (is_checkpointed ? checkpoint_activations(net, net(x)) : net(net(x))).to(float32);
    };
    results.push_back(results_of_step(net, forward, input));
  }
  expect_same_results(results[1], results[0]);
}

TEST_CASE("a checkpoint goes around an exported model in training mode") {
  const Tensor input = answer("flow.in.0");
  const Model plain = exported("training");
  const Model model = exported("training");
  expect_same_results(results_of_step(
                          model, [&](const Tensor& x) { return checkpoint_activations(model, x)[0]; }, input),
                      results_of_step(
                          plain, [&](const Tensor& x) { return plain(x)[0]; }, input));
}

TEST_CASE("a model that writes its statistics may run without gradients in a checkpoint") {
  const Tensor input = answer("flow.in.0");
  const Tensor scale = tensor(2.0, {.requires_grad = true});
  std::vector<std::vector<Tensor>> results;
  for (const bool is_checkpointed : {false, true}) {
    const Model teacher = exported("training");
    const auto function = [&](const Tensor& x) {
      Tensor target;
      {
        const NoGradGuard no_grad;
        target = teacher(x)[0];
      }
      return target * scale;
    };
    // The reference runs node by node too.
    const WithPasses passes(is_checkpointed ? "0,+dead" : "0");
    manual_seed(5);
    const Tensor output = is_checkpointed ? checkpoint_activations(function, input) : function(input);
    results.emplace_back(teacher.buffers()).push_back(autograd::grad({output.sum()}, {scale})[0]);
  }
  expect_same_results(results[1], results[0]);
}

TEST_CASE("a function is recomputed once for each backward that needs it, on the state that it first saw") {
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  const Tensor counter = tensor(1.0);
  const Generator noise;
  int calls = 0;
  const auto function = [&](const Tensor& a, const Tensor& b, const Tensor& absent) {
    ++calls;
    CHECK((a.is_same(b) && !absent.defined()));
    const Tensor scale = counter.add_(1) * 1;
    const Tensor drawn = rand({2}, {.generator = noise});
    return std::vector{a * scale * b, a * drawn, drawn};
  };
  const std::vector<Tensor> outputs = checkpoint_activations(function, x, x, Tensor());
  counter.add_(10);
  expect_values(autograd::grad({outputs[0].sum()}, {x}, {}, true)[0], {4, 8});
  expect_equal(autograd::grad({outputs[1].sum()}, {x}, {}, true)[0], outputs[2]);
  (outputs[0] + outputs[1]).sum().backward();
  CHECK(calls == 4);
  expect_values(counter, 12);
  CHECK(noise.get_state().offset == 1);
  CHECK_ERROR(outputs[0].sum().backward(), "a second time");
}

TEST_CASE("a checkpoint refuses whatever would make the second call differ") {
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  Tensor bias;
  int extra = 0;
  const auto after = [&](const std::function<void(const Tensor&)>& change) {
    bias = tensor({3.0, 4.0}, {.requires_grad = true});
    extra = 0;
    const Tensor input = x * 2;
    // Without a checkpoint, neither the bias nor the input is saved.
    const auto function = [&](const Tensor& given) {
      Tensor sum = given + bias;
      if (extra == 1) sum = sum * sum;
      if (extra == 2) rand({2});
      if (extra == 3) sum = sum[0];
      return sum * sum;
    };
    const Tensor loss = checkpoint_activations(function, input).sum();
    change(input);
    loss.backward();
  };
  CHECK_ERROR(after([&](const Tensor&) { bias.detach().add_(1); }), "checkpoint_activations",
              "modified in place");
  CHECK_ERROR(after([](const Tensor& input) { input.detach().add_(1); }), "checkpoint_activations",
              "modified in place");
  CHECK_ERROR(after([&](const Tensor&) { bias.set_data(ones({2})); }), "replaced");
  CHECK_ERROR(after([&](const Tensor&) { bias = ones({2}, {.requires_grad = true}); }), "replaced");
  CHECK_ERROR(after([&](const Tensor&) { extra = 1; }), "operations saved", "same both times");
  CHECK_ERROR(after([&](const Tensor&) { extra = 2; }), "random numbers", "same both times");
  CHECK_ERROR(after([&](const Tensor&) { extra = 3; }), "shape [2]", "same both times");
  CHECK_ERROR(checkpoint_activations([](const Tensor& given) { return given.add_(1); }, x * 2), "add_",
              "its input");
  CHECK_ERROR(checkpoint_activations([sum = x * 2](const Tensor& given) { return sum.add_(given); }, x),
              "add_", "outside");
}

TEST_CASE("a checkpoint refuses a state that a loop has assigned since, a write made once, and a replay") {
  const Tensor x = tensor({1.0, 2.0}, {.requires_grad = true});
  Tensor state = x * 2;
  const auto cell = [&state](const Tensor& given) { return (given + state) * given; };
  for (int step = 0; step < 2; ++step) state = checkpoint_activations(cell, x);
  CHECK_ERROR(state.sum().backward(), "checkpoint_activations", "replaced");

  const Tensor shift = zeros({2});
  bool is_filled = false;
  const auto lazy = [&](const Tensor& given) {
    if (!std::exchange(is_filled, true)) shift.add_(1);
    return (given + shift) * given;
  };
  CHECK_ERROR(checkpoint_activations(lazy, x).sum().backward(), "only in the forward pass");
  expect_values(shift, {1, 1});

  const Graph graph([&] { shift.add_(1); });
  const auto replaying = [&](const Tensor& given) { return graph.replay(), given; };
  CHECK_ERROR(checkpoint_activations(replaying, x), "Graph::replay", "checkpointed");
}

TEST_CASE("autocast keeps no cast of a weight as a checkpoint had rewound it") {
  const nn::Linear layer(4, 4);
  const Tensor x = ones({3, 4, 2, 4});
  const AutocastGuard autocast(bfloat16);
  const auto function = [&](const Tensor& given) {
    layer.weight.detach().add_(1);
    return layer(given);
  };
  for (int writes = 1; writes <= 3; ++writes) {
    checkpoint_activations(function, x).to(float32).sum().backward();
    for (int i = 0; i < writes; ++i) layer.weight.detach().add_(1);
    expect_equal(layer(x).detach(), linear(x, layer.weight.detach(), layer.bias.detach()));
  }
}

/// Four blocks that each save six tensors, in so few steps that a schedule would share what they repeat.
Tensor deep_gradient(const Tensor& x, bool is_checkpointed) {
  const auto block = [](Tensor y) {
    for (int i = 0; i < 6; ++i) y = y * y;
    return y;
  };
  Tensor y = x;
  for (int i = 0; i < 4; ++i) y = is_checkpointed ? checkpoint_activations(block, y) : block(y);
  return autograd::grad({y.sum()}, {x})[0];
}

TEST_CASE("checkpoints lower a step's peak memory, eagerly and in a graph") {
  const Tensor x = ones({4096}, {.requires_grad = true});
  // Joined loops would only add kernels to compile.
  const WithPasses passes("0,+dead,+repeats,+memory");
  for (const bool is_captured : {false, true}) {
    CAPTURE(is_captured);
    const auto peak_tensors = [&](bool is_checkpointed) {
      reset_peak_memory_stats();
      const std::int64_t before = memory_stats().allocated_bytes;
      Tensor gradient;
      const auto step = [&] { gradient = deep_gradient(x, is_checkpointed); };
      is_captured ? Graph(step).replay() : step();
      expect_values(gradient[0], 1 << 24);
      return (memory_stats().peak_allocated_bytes - before) / (x.numel() * 4);
    };
    CHECK(peak_tensors(false) >= 23);
    CHECK(peak_tensors(true) <= 13);
  }
}

TEST_CASE("a captured checkpoint replays as eager steps run") {
  const Tensor input = randn({3, 4, 2, 4});
  const nn::Sequential plain = noisy_layers();
  const nn::Sequential net = noisy_layers();
  const WithPasses passes("0,+dead,+repeats,+copies,+memory");
  const Graph graph([&] {
    net.zero_grad();
    const Tensor output = checkpoint_sequential(net, 2, input);
    (output * output).sum().backward();
  });
  for (int step = 0; step < 2; ++step) {
    plain.zero_grad();
    manual_seed(step);
    const Tensor output = plain(input);
    (output * output).sum().backward();
    manual_seed(step);
    graph.replay();
    expect_equal(net.parameters()[0].grad(), plain.parameters()[0].grad());
    for (int i = 0; i < 3; ++i) expect_equal(net.buffers()[i], plain.buffers()[i]);
  }
}

TEST_CASE("backward through dropout may be a graph of its own, with a checkpoint or without") {
  const Tensor x = ones({64}, {.requires_grad = true});
  const WithPasses passes("0");
  for (const bool is_checkpointed : {false, true}) {
    Tensor y;
    Tensor gradient;
    const Graph forward([&] {
      const auto function = [scale = x.detach() * 3](const Tensor& given) {
        return nn::functional::dropout(given, 0.5) * scale * given;
      };
      y = is_checkpointed ? checkpoint_activations(function, x) : function(x);
    });
    const Graph backward([&] { gradient = autograd::grad({y.sum()}, {x})[0]; });
    for (int step = 0; step < 3; ++step) {
      forward.replay();
      backward.replay();
      expect_equal(gradient, y.detach() * 2);
    }
  }
}

}  // namespace
}  // namespace kiln::test
