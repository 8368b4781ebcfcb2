// The simulator runs no work until something waits for it, so each missing wait here gives a wrong value.

#include "cuda/simulation.h"

namespace kiln::test {
namespace {

Tensor pinned(const std::vector<float>& values) {
  return tensor(values, {.device = Device(), .pin_memory = true});
}

TEST_CASE("an event carries one stream's results to another") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Stream producer(default_device());
  const Stream consumer(default_device());
  Event ready;
  Tensor x;
  {
    const StreamGuard guard(producer);
    x = arange(4.0) * 2;
    ready.record();
  }
  const StreamGuard guard(consumer);
  consumer.wait_event(ready);
  expect_values(x + 1, {1, 3, 5, 7});
}

TEST_CASE("a block is not reused while another stream may still read it") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Stream side(default_device());
  Tensor input = full({1000}, 1.0);
  side.wait_stream(current_stream());
  Tensor sum;
  {
    const StreamGuard guard(side);
    sum = input.sum();
  }
  input = Tensor();
  const Tensor other = full({1000}, 5.0);
  synchronize();
  side.synchronize();
  expect_values(sum, 1000);
}

TEST_CASE("reading a result waits for its own stream only") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const Stream side(default_device());
  const Tensor warm = ones({2}) + 1;
  {
    const StreamGuard guard(side);
    ones({2});
  }
  expect_values(warm, {2, 2});
  CHECK_FALSE(side.query());
  side.synchronize();
  CHECK(side.query());
}

TEST_CASE("a non-blocking copy keeps its pinned memory until it has run") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Tensor on_gpu = pinned({1, 2, 3}).to({.device = default_device(), .non_blocking = true});
  const Tensor result = pinned({7, 8, 9});
  result.copy_(on_gpu * 2, true);
  synchronize();
  CHECK(std::vector(result.data_ptr<float>(), result.data_ptr<float>() + 3) == std::vector<float>{2, 4, 6});
}

TEST_CASE("an error in one stream's data is thrown by that stream, once") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Stream side(default_device());
  {
    const StreamGuard guard(side);
    tensor({1, 2}).floor_divide(tensor({1, 0}));
  }
  CHECK_NOTHROW(synchronize());
  CHECK_ERROR(side.synchronize(), "floor_divide", "zero");
  CHECK_NOTHROW(side.synchronize());
}

}  // namespace
}  // namespace kiln::test
