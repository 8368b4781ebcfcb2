// `x.data = t`: a tensor that is given other memory.

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("set_data shares the new memory with every handle, and records nothing") {
  const Tensor w = tensor({1.0, 2.0}, {.requires_grad = true});
  const Tensor handle = Tensor(w);
  const Tensor earlier = w.detach();
  const Tensor before = (w * w).sum();
  const Tensor values = tensor({3.0, 4.0}, {.requires_grad = true}) * 1;
  w.set_data(values);
  CHECK((handle.is_alias_of(values) && handle.is_leaf() && handle.requires_grad()));
  expect_values(earlier, {1, 2});
  (before + (handle * handle).sum()).backward();
  expect_values(w.grad(), {8, 12});
  w.set_data(w.to(float64));
  expect_array(w.grad(), {{2}, float64, {8, 12}});
}

TEST_CASE("set_data may change a leaf's shape, and what knew the old one is refused") {
  const Tensor w = ones({2}, {.requires_grad = true});
  optim::SGD sgd({w}, {.lr = 0.5, .momentum = 0.5});
  w.set_data(ones({3}));
  w.sum().backward();
  sgd.step();
  expect_values(w, {0.5, 0.5, 0.5});

  const Tensor before = w.sum();
  w.set_data(ones({2, 4}));
  CHECK(!w.grad().defined());
  CHECK_ERROR(before.backward(), "backward", "[3]", "[2, 4]");
  w.sum().backward();
  CHECK_ERROR(sgd.step(), "step", "[2, 4]", "[3]");
  CHECK_ERROR(w.set_data(arange(2)), "set_data", "int64");
  CHECK_ERROR((w * 2).set_data(ones({1})), "set_data", "MulBackward0");
  CHECK_ERROR(w.set_data(Tensor()), "set_data", "undefined");
}

TEST_CASE("set_data cannot make an optimizer's parameters share memory, nor send a gradient to a lost base") {
  const Tensor a = ones({2}, {.requires_grad = true});
  const Tensor b = ones({2}, {.requires_grad = true});
  optim::SGD sgd({a, b});
  sgd.step();
  b.set_data(a);
  CHECK_ERROR(sgd.step(), "step", "parameter 1", "overlaps");

  const Tensor base = zeros({4});
  const Tensor view = base.narrow(0, 2, 2);
  base.set_data(zeros({1}));
  CHECK_ERROR(view.add_(a), "add_", "take the view again");
}

TEST_CASE("a tensor holds none of the memories that it has been given before") {
  const std::int64_t before = memory_stats().allocated_bytes;
  const Tensor x = empty({1024});
  x.set_data(x.narrow(0, 0, 5));
  for (int i = 0; i < 3; ++i) x.set_data(empty({1024}));
  CHECK(memory_stats().allocated_bytes - before == 4096);
}

}  // namespace
}  // namespace kiln::test
