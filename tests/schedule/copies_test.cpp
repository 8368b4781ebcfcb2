#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("copies: a reader takes the source, and a writer writes into its part of cat") {
  const Trial read({{8}}, [](const Tensors& x) { return Tensors{x[0].clone() * 2}; });
  CHECK(read.expect_changed_by("copies").steps == 1);
  const Trial written({{8}, {5}}, [](const Tensors& x) { return Tensors{cat({x[0] * 2, x[1] * 3})}; });
  CHECK(written.expect_changed_by("copies").steps == 2);
}

TEST_CASE("copies: a copy stays if its source changes before it is read") {
  Trial({{8}}, [](const Tensors& x) {
    const Tensor saved = x[0].clone();
    x[0].mul_(2);
    return Tensors{saved + x[0]};
  }).expect_left_by("copies");
}

TEST_CASE("copies: a copy stays if its target is read in between, or if both ends are held") {
  Trial({{8}}, [](const Tensors& x) {
    const Tensor next = x[0] * 2;
    const Tensor old = x[0] * 3;
    x[0].copy_(next);
    return Tensors{old};
  }).expect_left_by("copies");
  Trial({{8}}, [](const Tensors& x) {
    const Tensor y = x[0] * 2;
    return Tensors{y, y.clone()};
  }).expect_left_by("copies");
}

}  // namespace
}  // namespace kiln::test
