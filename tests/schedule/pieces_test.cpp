#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("pieces: a map of cat's result is cut, so that each piece joins its producer") {
  const Trial trial({{16}, {9}}, [](const Tensors& x) { return Tensors{cat({x[0] * 2, x[1] * 3}) * 1.1}; });
  CHECK(trial.expect_changed_by("pieces", 0, ",+copies,+fusion").steps == 2);
}

TEST_CASE("pieces: a result of cat that is held, or whose pieces are short, is left whole") {
  Trial({{16}, {9}}, [](const Tensors& x) {
    const Tensor whole = cat({x[0] * 2, x[1] * 3});
    return Tensors{whole, whole * 1.1};
  }).expect_left_by("pieces", "", ",+copies");
  Trial({{16}, {3}}, [](const Tensors& x) {
    return Tensors{cat({x[0] * 2, x[1] * 3}) * 1.1};
  }).expect_left_by("pieces", "", ",+copies");
}

}  // namespace
}  // namespace kiln::test
