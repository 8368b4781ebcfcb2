#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("prologues: the sum before a row kernel moves into it, and is written once however long the rows") {
  for (const std::int64_t length : {1, 37, on_cuda() ? 9'000 : 70'000}) {
    const Trial trial({{2, length}, {2, length}},
                      [&](const Tensors& x) { return Tensors{layer_norm(x[0].add_(x[1]), {length})}; });
    CHECK(trial.expect_changed_by("prologues").steps == 1);
  }
}

TEST_CASE("prologues: a map of more than the rows, or one that makes the weight too, stays apart") {
  Trial({{3, 8}, {3, 8}}, [](const Tensors& x) {
    return Tensors{layer_norm((x[0] + x[1]).narrow(0, 0, 2), {8})};
  }).expect_left_by("prologues", "did not move");
  Trial({{3, 8}, {3, 8}}, [](const Tensors& x) {
    const Tensor sum = x[0] + x[1];
    return Tensors{layer_norm(sum, {8}, sum[2])};
  }).expect_left_by("prologues", "they write each other's operands");
}

}  // namespace
}  // namespace kiln::test
