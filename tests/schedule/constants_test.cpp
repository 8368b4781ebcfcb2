#include "schedule/programs/builder.h"
#include "schedule/trial.h"

namespace kiln::test {
namespace {

TEST_CASE("constants: work on weights alone runs once in a model, and at each replay in a graph") {
  Builder b;
  const Slot table = b.binary("mul", b.weight({8}), 2.0);
  b.program.held = {b.binary("add", b.input({8}), b.binary("add", table, table))};
  CHECK(Trial(b.program, As::model).expect_changed_by("constants").steps == 1);
  Trial(b.program, As::graph).expect_left_by("constants");
}

TEST_CASE("constants: what is written again after its use, or returned, is computed at each call") {
  Builder b;
  const Slot table = b.binary("mul", b.weight({8}), 2.0);
  const Slot first = b.binary("add", b.input({8}), table);
  b.binary("mul_", table, 3.0);
  b.program.held = {b.binary("add", first, table), b.binary("mul", b.weight({8}), 4.0)};
  Trial(b.program, As::model).expect_left_by("constants");
}

TEST_CASE("constants: an index out of range is an error at each call, even if nothing reads the result") {
  Builder b;
  const Slot index = b.give({Given::Kind::weight, {{2}, int64, {1, 2}}, row_major({2})});
  b.call("index_select", {{"input", b.weight({5})}, {"dim", 0}, {"index", index}});
  b.program.givens[0].values.values[1] = 5;
  const Model model = b.model({b.binary("mul", b.input({8}), 2.0)});
  const NoGradGuard no_grad;
  for (int call = 0; call < 2; ++call) CHECK_ERROR(model(ones({8})), "index_select", "out of range");
}

}  // namespace
}  // namespace kiln::test
