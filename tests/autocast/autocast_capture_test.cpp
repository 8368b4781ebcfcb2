// Autocast in graphs and in exported models.

#include <optional>

#include "model/files.h"

namespace kiln::test {
namespace {

TEST_CASE("a graph keeps the casts of a guard inside or around its capture, and they follow the weights") {
  for (const bool is_around : {false, true}) {
    CAPTURE(is_around);
    const Tensor x = eye(2);
    const Tensor weight = full({2, 2}, 257.0).requires_grad_();
    optim::SGD optimizer({weight}, {.lr = 100});
    Tensor y;
    std::optional<AutocastGuard> around;
    if (is_around) {
      around.emplace(bfloat16);
      // The graph must not take this cast.
      mm(x, weight);
    }
    const Graph graph([&] {
      std::optional<AutocastGuard> inside;
      if (!is_around) inside.emplace(bfloat16);
      y = mm(x, weight);
      y.backward(ones_like(y));
      optimizer.step();
      optimizer.zero_grad();
    });
    for (const double value : {256, 157, 57}) {
      graph.replay();
      expect_dtype(y, bfloat16);
      expect_values(y, {{value, value}, {value, value}});
    }
    expect_values(mm(x, weight), {{-43, -43}, {-43, -43}});
  }
}

TEST_CASE("an exported model follows the caller's autocast, when it trains and when it is scheduled") {
  const Model model = exported("text");
  const Tensors inputs{answer("text.in.0"), answer("text.in.1")};
  const auto expect_mixed = [&](const Tensors& outputs) {
    expect_dtype(outputs[0], bfloat16);
    expect_dtype(outputs[1], float32);
    // PyTorch's. Rounding the rotary table's product moves them by up to 0.2 from float32's.
    expect_values(outputs[0][1][2],
                  {-0.367, -0.992, -0.402, 0.824, 1.492, 0.945, -0.277, -0.984, -0.488, 0.734, 1.484},
                  Tolerance{0, 3e-2});
  };
  {
    const AutocastGuard autocast(bfloat16);
    const Tensors eager = model(inputs);
    expect_mixed(eager);
    eager[0].backward(ones_like(eager[0]));
    expect_dtype(parameter(model, "block.qkv.weight").grad(), float32);

    const NoGradGuard no_grad;
    const ScheduleProfile profile;
    expect_mixed(model(inputs));
    CHECK(!profile.steps().empty());
  }
  const NoGradGuard no_grad;
  expect_close(model(inputs)[0], answer("text.out.0"), like_pytorch);
}

TEST_CASE("under the caller's autocast a model takes half inputs, and its own regions keep their dtype") {
  const Model model = exported("flow");
  const Tensor x = answer("flow.in.0").to(float16);
  CHECK_ERROR(model(x), "must have the dtype float32");
  const AutocastGuard autocast(float16);
  const Tensors outputs = model(x);
  expect_dtype(outputs[1], float16);
  expect_close(outputs[1].to(float32), answer("flow.out.1"), Tolerance{1e-2, 1e-2});
  expect_close(outputs[2], answer("flow.out.2"), Tolerance{2e-2, 2e-2});
}

}  // namespace
}  // namespace kiln::test
