#include "schedule/programs/builder.h"
#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("folding: a batch norm becomes part of the convolution before it, with groups too") {
  for (const std::int64_t groups : {1, 2}) {
    Builder b;
    b.program.held = {b.batch_norm(b.convolve(b.input({2, 4, 3, 5}), 6, 1, groups))};
    CHECK(Trial(b.program, As::model).expect_changed_by("folding", last_bits, ",+constants").steps == 1);
  }
}

TEST_CASE("folding: the convolution's own result may be needed, and a graph's weights may change") {
  Builder b;
  const Slot sums = b.convolve(b.input({2, 4, 3, 5}), 6, 1);
  b.program.held = {b.batch_norm(sums)};
  Trial(b.program, As::graph).expect_left_by("folding", "", ",+constants");
  b.program.held.push_back(sums);
  Trial(b.program, As::model)
      .expect_left_by("folding", "other steps need what lies between them", ",+constants");
}

TEST_CASE("folding: a weight that is an input is not folded") {
  Builder b;
  const Slot images = b.input({2, 4, 3, 5});
  b.program.held = {b.batch_norm(b.call("conv2d", {{"input", images}, {"weight", b.input({6, 4, 1, 1})}}))};
  Trial(b.program, As::model).expect_left_by("folding", "their parameters are not fixed", ",+constants");
}

}  // namespace
}  // namespace kiln::test
