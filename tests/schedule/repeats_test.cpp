#include <kiln/graph.h>
#include <kiln/schedule.h>

#include "support/schedule.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

/// Also compares a replay with an eager run.
std::int64_t repeats_dropped(const std::function<Tensor()>& step) {
  const WithPasses passes("0,+repeats");
  const ScheduleTrace trace;
  Tensor result;
  const Graph graph([&] { result = step(); });
  graph.replay();
  expect_equal(result, step());
  return trace.reports().at(0).passes.at(0).changes;
}

TEST_CASE("repeats: a loop that repeats an earlier one is dropped, and so are those that follow from it") {
  const Tensor x = arange(16.0).view({4, 4});
  CHECK(repeats_dropped([&] { return (x * 2).sum(1) + (x * 2).sum(1); }) == 2);
  CHECK(repeats_dropped([&] { return x * full({}, 3.0) + x * full({}, 3.0); }) == 2);
}

TEST_CASE("repeats: other numbers, views, dimensions and draws are no repeats") {
  const Tensor x = arange(16.0).view({4, 4});
  CHECK(repeats_dropped([&] { return x * 2 + x * 3; }) == 0);
  CHECK(repeats_dropped([&] { return x * 2 + x.t() * 2; }) == 0);
  CHECK(repeats_dropped([&] { return x[0] * 2 + x[1] * 2; }) == 0);
  CHECK(repeats_dropped([&] { return x.sum(0) + x.sum(1); }) == 0);
  const WithPasses passes("0,+repeats");
  Tensor difference;
  const Graph graph([&] { difference = rand({}) - rand({}); });
  graph.replay();
  CHECK(difference.item<float>() != 0);
}

TEST_CASE("repeats: a result is not shared if it or its argument changes, or if it is held") {
  const Tensor x = arange(4.0);
  const auto argument_changes = [&] {
    const Tensor y = x + 1;
    const Tensor before = y * 2;
    return before + y.add_(1) * 2;
  };
  const auto result_changes = [&] {
    const Tensor first = x * 2;
    const Tensor second = x * 2;
    return first + second.add_(1);
  };
  Tensor held;
  CHECK(repeats_dropped(argument_changes) == 0);
  CHECK(repeats_dropped(result_changes) == 0);
  CHECK(repeats_dropped([&] {
          const Tensor first = x * 2;
          return first + (held = x * 2);
        }) == 0);
}

}  // namespace
}  // namespace kiln::test
