#include "schedule/programs/builder.h"
#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("packing: the weights of products and convolutions are packed once") {
  SKIP_UNLESS(!on_cuda(), "a GPU's libraries take weights as they are");
  Builder b;
  const Slot images = b.convolve(b.input({2, 4, 3, 5}), 6, 1);
  b.program.held = {b.call("linear", {{"input", images}, {"weight", b.weight({40, 5})}})};
  const Verdict verdict = Trial(b.program, As::model).expect_changed_by("packing", last_bits, ",+constants");
  CHECK(verdict.changes.at("packing") == 2);
  CHECK(verdict.log.find("computed [") != std::string::npos);
  Trial(b.program, As::graph).expect_left_by("packing", "", ",+constants");
}

TEST_CASE("packing: a factor that comes from an input is not packed") {
  Builder b;
  const Slot factor = b.binary("mul", b.weight({5, 40}), 2.0);
  b.binary("add_", factor, b.input({5, 40}));
  b.program.held = {b.binary("matmul", b.input({9, 5}), factor)};
  Trial(b.program, As::model).expect_left_by("packing", "", ",+constants");
}

}  // namespace
}  // namespace kiln::test
