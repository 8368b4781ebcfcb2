#include "schedule/trial.h"
#include "support/schedule.h"

namespace kiln::test {
namespace {

TEST_CASE("memory: a chain of temporaries takes the room of one") {
  const Tensor x = ones({4096});
  Tensor y;
  const auto bytes_taken = [&](std::string_view passes) {
    const WithPasses chosen(passes);
    y = Tensor();
    reset_peak_memory_stats();
    const std::int64_t before = memory_stats().allocated_bytes;
    Graph([&] { y = x * 2 * 3 * 4 * 5; }).replay();
    const std::int64_t taken = memory_stats().peak_allocated_bytes - before;
    expect_values(y[4095], 120);
    return taken;
  };
  constexpr std::int64_t each = 4096 * sizeof(float);
  CHECK(bytes_taken("0,+memory") < 2.5 * each);
  CHECK(bytes_taken("0") > 2.5 * each);
}

TEST_CASE("memory: a result does not take the place of an argument that is read elsewhere or later") {
  Trial({{8, 8}}, [](const Tensors& x) {
    const Tensor a = x[0] * 2;
    const Tensor b = a + a.t();
    const Tensor c = b * 3;
    return Tensors{(c + b) * 4};
  }).expect_changed_by("memory");
}

}  // namespace
}  // namespace kiln::test
