#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE(
    "layout: the images between two convolutions become channels-last, and results keep their strides") {
  const Trial trial({{2, 3, 4, 5}, {4, 3, 1, 1}, {3, 4, 1, 1}},
                    [](const Tensors& x) { return Tensors{conv2d(conv2d(x[0], x[1]) * 0.5, x[2])}; });
  CHECK(trial.expect_changed_by("layout", last_bits).changes.at("layout") == 2);
}

TEST_CASE("layout: images that are held, or that a product reads, stay contiguous") {
  Trial({{2, 3, 4, 5}, {4, 3, 1, 1}}, [](const Tensors& x) {
    return Tensors{conv2d(x[0], x[1])};
  }).expect_left_by("layout");
  Trial({{2, 3, 4, 5}, {4, 3, 1, 1}, {80, 3}}, [](const Tensors& x) {
    return Tensors{conv2d(x[0], x[1]).view({2, 80}).matmul(x[2])};
  }).expect_left_by("layout", "contiguous for [matmul]");
}

}  // namespace
}  // namespace kiln::test
