// The autocast guard, gradients under it, and its cache of casts.

#include <algorithm>
#include <thread>

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("autocast guards nest, belong to one thread, and can be made from a state") {
  constexpr DeviceType cpu = DeviceType::cpu;
  constexpr DeviceType gpu = DeviceType::cuda;
  CHECK(!is_autocast_enabled());
  AutocastState saved;
  {
    const AutocastGuard outer({.device_type = gpu});
    CHECK((is_autocast_enabled(gpu) && !is_autocast_enabled(cpu)));
    CHECK((get_autocast_dtype(gpu) == float16 && get_autocast_dtype(cpu) == bfloat16));
    {
      const AutocastGuard inner(bfloat16);
      saved = AutocastState::current();
      std::thread([] { CHECK(AutocastState::current() == AutocastState()); }).join();
      const AutocastGuard off({.dtype = float32, .enabled = false});
      CHECK((!is_autocast_enabled(gpu) && get_autocast_dtype(gpu) == bfloat16));
    }
    CHECK_ERROR(mm(ones({2, 3}), ones({2, 3})), "mm");
    CHECK((is_autocast_enabled(gpu) && get_autocast_dtype(gpu) == float16));
  }
  CHECK_ERROR(AutocastGuard(float32), "autocast", "bfloat16 or float16", "float32");
  CHECK(AutocastState::current() == AutocastState());
  const AutocastGuard again(saved);
  CHECK((is_autocast_enabled(cpu) && get_autocast_dtype(gpu) == bfloat16));
}

TEST_CASE("autocast for another type of device changes nothing") {
  const AutocastGuard autocast({.device_type = on_cuda() ? DeviceType::cpu : DeviceType::cuda});
  expect_dtype(mm(ones({2, 2}), ones({2, 2})), float32);
}

TEST_CASE("backward runs without autocast, and a custom function's forward with it") {
  const autograd::Function custom{
      .name = "custom",
      .forward = [](autograd::FunctionContext&, const Tensors& in) { return Tensors{mm(in[0], in[0])}; },
      .backward =
          [](autograd::FunctionContext&, const Tensors&) {
            return Tensors{mm(full({2, 2}, 257.0), eye(2))};
          }};
  const Tensor x = ones({2, 2}).requires_grad_();
  const AutocastGuard autocast(bfloat16);
  const Tensor y = custom.apply({x})[0];
  expect_dtype(y, bfloat16);
  y.backward(y.detach());
  // bfloat16 has no 257.
  expect_values(x.grad(), {{257, 257}, {257, 257}});
  CHECK(is_autocast_enabled());
}

TEST_CASE("autocast casts a parameter once, and again whenever its values may have changed") {
  const Tensor x = eye(2).to(bfloat16);
  const Tensor weight = full({2, 2}, 257.0).requires_grad_();
  const auto expect_product = [&](double value, int casts, Where where = Where()) {
    const LaunchTrace trace;
    expect_values(mm(x, weight), {{value, value}, {value, value}}, exact, where);
    const auto is_cast = [](const LaunchRecord& each) { return each.recipe.starts_with("copy(float32"); };
    CHECK(std::count_if(trace.records().begin(), trace.records().end(), is_cast) == casts);
  };
  {
    const AutocastGuard autocast(bfloat16);
    expect_product(256, 1);
    {
      const AutocastGuard inner(bfloat16);
      expect_product(256, 0);
      const AutocastGuard uncached({.cache_enabled = false});
      expect_product(256, 1);
    }
    weight.detach().fill_(3);
    expect_product(3, 1);
    weight.set_data(full({2, 2}, 4.0));
    expect_product(4, 1);
    if (on_cuda()) {
      einsum("ij->ji", {weight}).detach().zero_();
      expect_product(4, 1);
    }
    expect_product(4, 0);
  }
  const AutocastGuard autocast(bfloat16);
  expect_product(4, 1);
  if (on_cuda()) return;
  float* const elements = weight.data_ptr<float>();
  expect_product(4, 1);
  std::fill_n(elements, 4, 5.0F);
  expect_product(5, 1);
}

TEST_CASE("a cached cast passes gradients after no_grad and a backward, and they add up in float32") {
  const Tensor weight = ones({2, 2}).requires_grad_();
  const Tensor x = eye(2);
  const AutocastGuard autocast(bfloat16);
  {
    const NoGradGuard no_grad;
    CHECK(!mm(x, weight).requires_grad());
  }
  for (const double total : {257, 514}) {
    (mm(x * 256, weight) + mm(x, weight)).backward(ones({2, 2}).to(bfloat16));
    expect_equal(weight.grad(), full({2, 2}, total));
  }
  weight.requires_grad_(false);
  CHECK(!mm(x, weight).requires_grad());
}

}  // namespace
}  // namespace kiln::test
