#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("a method passes its arguments on in PyTorch's order") {
  const Tensor a = tensor({{1.0, 4.0}, {9.0, 0.0}});
  const Tensor v = tensor({2.0, 3.0});
  expect_values(a.diff(1, 0), {{8, -4}});
  expect_values(a.rot90(1, {1, 0}), {{9, 1}, {0, 4}});
  expect_values(a.select_scatter(v, 1, 0), {{2, 4}, {3, 0}});
  expect_values(a.slice_scatter(v.unsqueeze(0), 0, 1, 2), {{1, 4}, {2, 3}});
  expect_values(v.addmv(a, v, {.beta = 2}), {18, 24});
  expect_values(v.diag_embed(1)[1], {0, 0, 3});
  expect_values(a.trace(), 1);
}

}  // namespace
}  // namespace kiln::test
