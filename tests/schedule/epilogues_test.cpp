#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("epilogues: a bias moves into the product before it") {
  const Trial trial({{9, 5}, {5, 33}, {33}},
                    [](const Tensors& x) { return Tensors{x[0].matmul(x[1]) + x[2]}; });
  // cuBLASLt may add the bias anywhere in the sum.
  CHECK(trial.expect_changed_by("epilogues", on_cuda() ? last_bits : 0).steps == 1);
}

TEST_CASE("epilogues: an addition in place runs once for each element, whatever the product's sizes") {
  SKIP_UNLESS(!on_cuda(), "a GPU's library takes only a bias");
  for (const Dims& sizes : {Dims{3, 0, 5}, Dims{1, 700, 70}, Dims{70, 1100, 150}, Dims{300, 7, 2}}) {
    const Trial trial({{sizes[0], sizes[1]}, {sizes[1], sizes[2]}, {sizes[0], sizes[2]}},
                      [](const Tensors& x) { return Tensors{x[2].add_(x[0].matmul(x[1]))}; });
    report(trial.run("0,+epilogues", 0).problem);
  }
}

TEST_CASE("epilogues: a map that writes a factor, or reads the result across its rows, stays apart") {
  Trial({{8, 8}, {8, 8}}, [](const Tensors& x) {
    return Tensors{x[0].add_(x[0].matmul(x[1]))};
  }).expect_left_by("epilogues", "it overwrites an operand");
  Trial({{8, 8}, {8, 8}}, [](const Tensors& x) {
    const Tensor y = x[0].matmul(x[1]);
    return Tensors{y + y.t()};
  }).expect_left_by("epilogues", "its operands are not rows and columns of the result");
}

}  // namespace
}  // namespace kiln::test
