#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("reductions: the maps before and after a sum run inside it") {
  const Trial trial({{4, 37}, {4}}, [](const Tensors& x) { return Tensors{(x[0] * 1.1).sum(1) + x[1]}; });
  CHECK(trial.expect_changed_by("reductions", last_bits).steps == 1);
}

TEST_CASE("reductions: elements that are held are stored, and totals that are broadcast too") {
  Trial({{4, 37}}, [](const Tensors& x) {
    const Tensor held = x[0] * 1.1;
    return Tensors{held, held + held.sum(1, true)};
  }).expect_left_by("reductions", "other steps need the result too");
}

TEST_CASE("reductions: a sum of nothing still gives its zeros to the step after it") {
  const Trial trial({{4, 0}, {3}}, [](const Tensors& x) {
    const Tensor zeros = (x[0] * 1.1).sum(1);
    return Tensors{zeros.narrow(0, 1, 3) + x[1]};
  });
  trial.expect_left_by("reductions");
  report(trial.run("1", 0).problem);
}

}  // namespace
}  // namespace kiln::test
