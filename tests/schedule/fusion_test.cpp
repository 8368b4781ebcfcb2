#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("fusion: a chain becomes one kernel, through views and with a result that is held") {
  const Trial chain({{4, 6}, {24}}, [](const Tensors& x) {
    const Tensor held = x[0] * 1.1;
    return Tensors{held, held.view({24}) + x[1]};
  });
  CHECK(chain.expect_changed_by("fusion").steps == 1);
  const Trial transposed({{4, 6}, {6, 4}}, [](const Tensors& x) { return Tensors{(x[0] * 1.1).t() + x[1]}; });
  CHECK(transposed.expect_changed_by("fusion").steps == 1);
}

TEST_CASE("fusion: each step is rounded to its own dtype") {
  const Trial trial({{33}}, [](const Tensors& x) { return Tensors{(x[0].to(bfloat16) * 1.1).to(float32)}; });
  CHECK(trial.expect_changed_by("fusion").steps == 1);
}

TEST_CASE("fusion: a stencil is not joined with the write into its own grid") {
  Trial({{40}}, [](const Tensors& x) {
    const Tensor sum = x[0].narrow(0, 0, 38) + x[0].narrow(0, 2, 38);
    return Tensors{x[0].narrow(0, 1, 38).copy_(sum)};
  }).expect_left_by("fusion", "it would write elements that it uses at other positions");
}

TEST_CASE("fusion: a step does not move past a write to its operands") {
  Trial({{8}, {8}}, [](const Tensors& x) {
    const Tensor before = x[0] + x[1];
    x[0].narrow(0, 1, 3).fill_(7);
    return Tensors{before + x[0]};
  }).expect_left_by("fusion", "its arguments change before it is needed");
}

TEST_CASE("fusion: a result that is read as another dtype, or that a broadcast repeats, is stored") {
  Trial({{8}}, [](const Tensors& x) {
    return Tensors{(x[0] * 1.1).view(int32).clone()};
  }).expect_left_by("fusion", "a view that strides cannot follow");
  Trial({{6}, {6}, {4, 6}}, [](const Tensors& x) {
    return Tensors{x[0] + x[1] + x[2]};
  }).expect_left_by("fusion", "it would compute each element many times");
}

TEST_CASE("fusion: a write that a failed lookup would have prevented is not joined with it") {
  const Tensor index = tensor({1, 5});
  Trial({{5}, {2}}, [&](const Tensors& x) {
    return Tensors{x[1].add_(x[0].index_select(0, index))};
  }).expect_left_by("fusion", "its checks must all run first");
}

}  // namespace
}  // namespace kiln::test
