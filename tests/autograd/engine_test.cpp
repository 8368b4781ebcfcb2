#include <memory>
#include <thread>

#include "support/testing.h"

namespace kiln::test {
namespace {

Tensor leaf(const NestedList& values) { return tensor(values, {.requires_grad = true}); }

/// A CPU tensor of ones whose memory is in use for as long as `alive` has not expired.
Tensor watched(std::weak_ptr<void>& alive) {
  auto values = std::make_shared<std::vector<float>>(2, 1.0F);
  alive = values;
  return from_blob(values->data(), {2}, {.deleter = [values](void*) mutable { values.reset(); }});
}

TEST_CASE("gradients add up over paths and over calls, until they are cleared") {
  const Tensor x = leaf({1.0, 2.0});
  CHECK(!x.grad().defined());
  const Tensor square = x * x;
  (square + square * x).sum().backward();
  expect_values(x.grad(), {5, 16});
  x.sum().backward();
  expect_values(x.grad(), {6, 17});
  CHECK(!x.grad().requires_grad());
  x.set_grad({});
  x.backward(tensor({3.0, 4.0}));
  expect_values(x.grad(), {3, 4});
  CHECK_ERROR(x.set_grad(ones({3})), "grad", "[3]", "[2]");
}

TEST_CASE("a leaf's gradient is its own, with its dtype and its strides") {
  const Tensor a = leaf({1.0, 2.0});
  const Tensor b = leaf({3.0, 4.0});
  const Tensor seed = ones({2});
  (a + b).backward(seed);
  a.grad().zero_();
  expect_values(b.grad(), {1, 1});
  expect_values(seed, {1, 1});

  const Tensor columns = ones({3, 2}).t().requires_grad_();
  (columns * ones({2, 3}, {.dtype = float64})).sum().backward();
  expect_layout(columns.grad(), {2, 3}, {1, 2});
  expect_dtype(columns.grad(), float32);
}

TEST_CASE("only floating results of tensors that require a gradient are recorded") {
  const Tensor x = leaf({1.0, 2.0});
  CHECK(x.is_leaf());
  CHECK(!(x + x).is_leaf());
  CHECK((x * x).grad_fn_name() == "MulBackward0");
  for (const Tensor& untracked :
       {x.detach(), x > x, x.to(int64), x.argmax(), x.max(0).indices, ones_like(x)}) {
    CHECK(!untracked.requires_grad());
  }
  CHECK_ERROR(tensor({1}).requires_grad_(), "requires_grad", "int64");
  CHECK_ERROR((x + x).requires_grad_(false), "requires_grad", "leaf");
}

TEST_CASE("the grad mode nests and belongs to the thread") {
  const Tensor x = leaf({1.0, 2.0});
  {
    const NoGradGuard no_grad;
    CHECK(!(x + x).requires_grad());
    x.add_(x);
    bool enabled_elsewhere = false;
    std::thread([&] { enabled_elsewhere = is_grad_enabled(); }).join();
    CHECK(enabled_elsewhere);
    const GradModeGuard again(true);
    CHECK((x + x).requires_grad());
  }
  CHECK(is_grad_enabled());
  CHECK(x.is_leaf());
  expect_values(x, {2, 4});
}

TEST_CASE("backward refuses what has no history, and a missing or misshapen gradient") {
  const Tensor x = leaf({1.0, 2.0});
  CHECK_ERROR(ones({}).backward(), "backward", "grad");
  CHECK_ERROR((x + x).backward(), "backward", "[2]");
  CHECK_ERROR((x + x).backward(ones({3})), "backward", "[3]", "[2]");
  CHECK(!x.grad().defined());
}

TEST_CASE("a leaf that requires a gradient cannot be written, nor can its views") {
  const Tensor x = leaf({1.0, 2.0});
  CHECK_ERROR(x.add_(1), "add_", "leaf");
  CHECK_ERROR(x[0].zero_(), "zero_", "leaf");
  CHECK_ERROR(x.copy_(ones({2})), "copy_", "leaf");
  CHECK_ERROR(x.uniform_(), "uniform_", "leaf");
  expect_values(x, {1, 2});
}

TEST_CASE("overwriting what backward needs is an error that names the operation") {
  const Tensor x = leaf({1.0, 2.0});
  const Tensor saved_result = x.exp();
  saved_result.add_(1);
  CHECK_ERROR(saved_result.sum().backward(), "exp", "in place");

  const Tensor factor = ones({2});
  const Tensor product = x * factor;
  factor.detach()[1].zero_();
  CHECK_ERROR(product.sum().backward(), "mul", "in place");
}

TEST_CASE("overwriting what backward does not need is allowed") {
  const Tensor x = leaf({1.0, 2.0});
  const Tensor doubled = x + x;
  const Tensor product = doubled * tensor({3.0, 4.0});
  doubled.zero_();
  product.sum().backward();
  expect_values(x.grad(), {6, 8});
}

TEST_CASE("a refused write does not spoil what was saved") {
  const Tensor x = leaf({0.0, 0.0});
  const Tensor y = x.exp();
  CHECK_ERROR(y.add_(ones({3})), "add_");
  y.sum().backward();
  expect_values(x.grad(), {1, 1});
}

TEST_CASE("a second backward needs retain_graph") {
  const Tensor x = leaf({1.0, 2.0});
  const Tensor loss = (x * x).sum();
  loss.backward({}, true);
  loss.backward();
  expect_values(x.grad(), {4, 8});
  CHECK_ERROR(loss.backward(), "mul", "retain_graph");
}

TEST_CASE("saved tensors are freed as backward goes, and with a graph that is dropped") {
  const Tensor x = leaf({1.0, 2.0}).detach().cpu().requires_grad_();
  std::weak_ptr<void> alive;
  const Tensor loss = (x.neg() * watched(alive)).sum();
  CHECK(!alive.expired());
  bool freed_before_the_end = false;
  HookHandle hook =
      register_post_accumulate_grad_hook(x, [&](const Tensor&) { freed_before_the_end = alive.expired(); });
  loss.backward();
  hook.remove();
  CHECK(freed_before_the_end);

  // exp saves its own result, and a write to a view ties the view to its base: neither may form a cycle.
  (x * watched(alive)).exp();
  CHECK(alive.expired());
  watched(alive).slice(0).mul_(x).exp_();
  CHECK(alive.expired());
}

TEST_CASE("autograd::grad returns gradients and leaves the leaves alone") {
  const Tensor x = leaf({1.0, 2.0});
  const Tensor unused = leaf({1.0});
  const Tensor square = x * x;
  const Tensor loss = (square * square).sum();
  const Tensors gradients = autograd::grad({loss}, {x, square}, {}, true);
  expect_values(gradients.at(0), {4, 32});
  expect_values(gradients.at(1), {2, 8});
  expect_values(autograd::grad({square, x}, {x}, {tensor({1.0, 0.0}), ones({2})}, true).at(0), {3, 1});
  CHECK_ERROR(autograd::grad({loss}, {unused}, {}, true), "grad", "allow_unused");
  CHECK(!autograd::grad({loss}, {unused}, {}, true, true).at(0).defined());
  CHECK(!x.grad().defined());
}

TEST_CASE("a hook runs once for each backward, when its leaf's gradient is complete") {
  const Tensor early = leaf({1.0, 2.0});
  const Tensor late = leaf({3.0, 4.0});
  int calls = 0;
  HookHandle hook = register_post_accumulate_grad_hook(late, [&](const Tensor& self) {
    CHECK(self.is_same(late));
    expect_values(self.grad(), {2, 5});
    CHECK(!early.grad().defined());
    ++calls;
  });
  (early * early * late + late).sum().backward();
  hook.remove();
  late.sum().backward();
  CHECK(calls == 1);
  CHECK_ERROR(register_post_accumulate_grad_hook(late + late, [](const Tensor&) {}), "leaf");
}

TEST_CASE("a user's function supplies its own derivative, for several inputs and outputs") {
  const autograd::Function product_and_sum{
      .name = "ProductAndSum",
      .forward =
          [](autograd::FunctionContext& context, const Tensors& in) {
            CHECK(!is_grad_enabled());
            context.save_for_backward(in);
            return Tensors{in[0] * in[1], in[0] + in[1]};
          },
      .backward =
          [](autograd::FunctionContext& context, const Tensors& grads) {
            const Tensors in = context.saved_tensors();
            return Tensors{grads[0] * in[1] + grads[1],
                           context.needs_input_grad(1) ? grads[0] * in[0] + grads[1] : Tensor()};
          },
  };
  Random random(1);
  const Tensors inputs{random.dense({3}, float64), random.dense({3}, float64)};
  expect_gradient([&](const Tensors& in) { return cat(product_and_sum.apply(in)); }, inputs);
  // The gradient of the output that is left unused arrives as zeros.
  expect_gradient([&](const Tensors& in) { return product_and_sum.apply(in)[1]; }, inputs);

  const Tensor factor = ones({2});
  const Tensor result = product_and_sum.apply({leaf({1.0, 2.0}), factor})[0];
  CHECK(result.grad_fn_name().find("ProductAndSum") == 0);
  factor.zero_();
  CHECK_ERROR(result.sum().backward(), "ProductAndSum", "in place");
}

TEST_CASE("a user's function that returns its input or a wrong gradient does no harm") {
  Tensors gradients;
  const autograd::Function identity{
      .name = "Identity",
      .forward = [](autograd::FunctionContext&, const Tensors& in) { return in; },
      .backward = [&](autograd::FunctionContext&, const Tensors&) { return gradients; },
  };
  const Tensor x = leaf({1.0, 2.0});
  const auto run = [&] { identity.apply({x})[0].sum().backward(); };
  CHECK_ERROR(run(), "Identity", "1");
  gradients = {ones({3})};
  CHECK_ERROR(run(), "Identity", "[3]", "[2]");
  CHECK(is_grad_enabled());
  gradients = {tensor({7.0, 8.0})};
  run();
  CHECK(x.is_leaf());
  expect_values(x.grad(), {7, 8});
}

// ASan's frames are so large that a recursion overflows the stack well before this, and a million operations
// take minutes there.
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
constexpr int chain_length = 50'000;
#else
constexpr int chain_length = 1'000'000;
#endif

TEST_CASE("a very long chain of operations neither overflows the stack nor leaks") {
  // The engine is the same on every device.
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  for (const bool run_backward : {true, false}) {
    std::weak_ptr<void> alive;
    {
      const Tensor x = watched(alive).requires_grad_();
      Tensor y = x;
      for (int step = 0; step < chain_length; ++step) y = -y;
      if (run_backward) {
        y.sum().backward();
        expect_values(x.grad(), {1, 1});
      }
    }
    CHECK(alive.expired());
  }
}

TEST_CASE("threads run backward into one shared leaf") {
  const Tensor weight = leaf({1.0, 2.0});
  std::vector<std::thread> threads(4);
  synchronize();
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int step = 0; step < 50; ++step) (weight * weight).sum().backward();
      synchronize();
    });
  }
  for (std::thread& thread : threads) thread.join();
  expect_values(weight.grad(), {400, 800});
}

}  // namespace
}  // namespace kiln::test
