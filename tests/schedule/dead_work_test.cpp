#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("dead work: what nothing reads goes, and so does what is overwritten before it is read") {
  const Trial trial({{5}}, [](const Tensors& x) {
    static_cast<void>(x[0] * 2 + x[0]);
    const Tensor y = x[0] * 3;
    return Tensors{y.copy_(x[0]) * 4};
  });
  CHECK(trial.expect_changed_by("dead").steps == 2);
}

TEST_CASE("dead work: a result that is overwritten only in part stays") {
  Trial({{5}}, [](const Tensors& x) {
    const Tensor y = x[0] * 3;
    y.narrow(0, 0, 4).copy_(x[0].narrow(0, 1, 4));
    return Tensors{y * 4};
  }).expect_left_by("dead");
}

TEST_CASE("dead work: a draw goes, but keeps its place in the random sequence") {
  const Trial trial({{5}}, [](const Tensors& x) {
    static_cast<void>(rand_like(x[0]));
    const Tensor kept = rand_like(x[0]);
    static_cast<void>(rand_like(x[0]));
    return Tensors{kept};
  });
  CHECK(trial.expect_changed_by("dead").steps == 1);
}

TEST_CASE("dead work: an index out of range is still an error, and stops what follows it") {
  const Tensor index = tensor({1, 5});
  const Trial trial({{5}}, [&](const Tensors& x) {
    x[0].mul_(2);
    static_cast<void>(x[0].index_select(0, index) * 2);
    return Tensors{x[0].mul_(3)};
  });
  CHECK(trial.error().find("out of range") != std::string::npos);
  trial.expect_changed_by("dead");
  report(trial.run("1", 0).problem);
}

}  // namespace
}  // namespace kiln::test
