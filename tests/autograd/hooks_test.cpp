// The expected gradients are PyTorch's.

#include <stdexcept>

#include "support/testing.h"

namespace kiln::test {
namespace {

Tensor hooked_leaf() { return tensor({1.0, 2.0}, {.requires_grad = true}); }

TEST_CASE("hooks see a tensor's whole gradient once, in order, until they are removed") {
  const Tensor x = hooked_leaf();
  const Tensor y = x * 2;
  const Tensor loss = (y * 3 + y).sum();
  std::vector<Tensor> seen;
  HookHandle adding = y.register_hook([](const Tensor& grad) { return grad + 1; });
  y.register_hook([&](const Tensor& grad) { seen.push_back(grad); });
  y.register_hook([](const Tensor& grad) { return grad * 10; });
  x.register_hook([](const Tensor& grad) { return grad * 2; });
  loss.backward({}, true);
  expect_values(x.grad(), {200, 200});
  adding.remove();
  loss.backward();
  REQUIRE(seen.size() == 2);
  expect_values(seen[0], {5, 5});
  expect_values(seen[1], {4, 4});
  expect_values(x.grad(), {360, 360});
  // A leaf's hook outlives the graph, and sees each pass's own share.
  x.sum().backward();
  expect_values(x.grad(), {362, 362});
}

TEST_CASE("a hook stays with the value from before a write, and a retained gradient follows the tensor") {
  const Tensor x = hooked_leaf();
  const Tensor y = x * 2;
  y.retain_grad();
  y.register_hook([](const Tensor& grad) { return grad * 10; });
  y.mul_(3);
  y.register_hook([](const Tensor& grad) { return grad + 1; });
  y.sum().backward({}, true);
  expect_values(x.grad(), {120, 120});
  expect_values(y.grad(), {2, 2});
  x.register_hook([](const Tensor& grad) { return grad * 2; });
  expect_values(autograd::grad({y.sum()}, {x})[0], {240, 240});
  expect_values(x.grad(), {120, 120});
  expect_values(y.grad(), {4, 4});
  y.set_grad({});
  CHECK(!y.grad().defined());
  CHECK(y.retains_grad());
  CHECK(!y.detach_().retains_grad());
}

TEST_CASE("hooks on a view and its base, around a write to the view") {
  const Tensor x = hooked_leaf();
  const Tensor base = x * 1;
  const Tensor view = base.narrow(0, 0, 1);
  std::vector<Tensor> seen;
  const auto note = [&](const Tensor& grad) { seen.push_back(grad); };
  view.register_hook(note);
  base.register_hook(note);
  view.retain_grad();
  view.mul_(3).register_hook(note);
  (view.sum() + base.sum()).backward();
  REQUIRE(seen.size() == 2);
  expect_values(seen[0], {1});
  expect_values(seen[1], {6, 1});
  expect_values(view.grad(), {1});
}

TEST_CASE("a hook runs only where a gradient arrives, and may remove itself") {
  const Tensor x = hooked_leaf();
  const Tensor other = hooked_leaf();
  const std::vector<Tensor> pieces = x.split(1);
  const Tensor loss = pieces[0].sum() + other.sum();
  int calls = 0;
  pieces[1].register_hook([&](const Tensor&) { calls += 100; });
  other.register_hook([&](const Tensor&) { calls += 10; });
  HookHandle once;
  once = pieces[0].register_hook([&](const Tensor&) { ++calls, once.remove(); });
  autograd::grad({loss}, {x}, {}, true);
  autograd::grad({loss}, {x});
  CHECK(calls == 1);
}

TEST_CASE("a hook's result must fit, and its exception passes through backward") {
  const auto backward_with = [](const std::function<Tensor(const Tensor&)>& hook) {
    const Tensor x = hooked_leaf();
    x.register_hook(hook);
    x.sum().backward();
  };
  CHECK_ERROR(backward_with([](const Tensor& grad) { return grad[0]; }), "hook", "float32 [2]", "float32 []");
  CHECK_ERROR(backward_with([](const Tensor& grad) { return grad.to(float64); }), "hook", "float64");
  CHECK_THROWS_AS(backward_with([](const Tensor&) -> Tensor { throw std::domain_error("mine"); }),
                  std::domain_error);
  CHECK(is_grad_enabled());
  CHECK_ERROR(backward_with(nullptr), "register_hook", "empty");
  CHECK_ERROR(ones({2}).register_hook([](const Tensor&) {}), "register_hook", "does not require grad");
  CHECK_ERROR(ones({2}).retain_grad(), "retain_grad", "does not require grad");
}

TEST_CASE("a hook dies with its tensor, and a tensor that it returns is not written") {
  Tensor kept = tensor({5.0, 6.0});
  auto witness = std::make_shared<int>();
  HookHandle handle;
  {
    const Tensor x = hooked_leaf();
    const Tensor y = x * 2;
    y.retain_grad();
    y.register_hook([witness](const Tensor&) {});
    handle = x.register_hook([witness, &kept](const Tensor&) { return kept; });
    for (int pass = 0; pass < 2; ++pass) y.sum().backward({}, true);
    expect_values(x.grad(), {10, 12});
  }
  expect_values(kept, {5, 6});
  CHECK(witness.use_count() == 1);
  handle.remove();
}

TEST_CASE("a graph replays what hooks compute, and refuses once a leaf's hooks have changed") {
  const Tensor x = hooked_leaf();
  x.register_hook([](const Tensor& grad) { return grad + 1; });
  Tensor y;
  const Graph graph([&] {
    x.set_grad({});
    y = x * 2;
    y.retain_grad();
    y.register_hook([](const Tensor& grad) { return grad * 10; });
    (y * y).sum().backward();
  });
  for (const double scale : {1.0, 2.0}) {
    graph.replay();
    expect_values(y.grad(), {40 * scale, 80 * scale});
    expect_values(x.grad(), {80 * scale + 1, 160 * scale + 1});
    x.detach().mul_(2);
  }
  HookHandle later = x.register_hook([](const Tensor&) {});
  CHECK_ERROR(graph.replay(), "hook", "capture the step again");
  later.remove();
  graph.replay();
}

}  // namespace
}  // namespace kiln::test
