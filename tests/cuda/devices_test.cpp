// Several GPUs, and a host application with a context of its own.

#include <thread>

#include "cuda/simulation.h"

namespace kiln::test {
namespace {

constexpr Device first(DeviceType::cuda, 0);
constexpr Device second(DeviceType::cuda, 1);

bool has_two_gpus() { return on_cuda() && cuda_device_count() >= 2; }

TEST_CASE("a copy between GPUs is ordered with the work on both") {
  SKIP_UNLESS(has_two_gpus(), "needs two GPUs");
  const Tensor source = arange(6.0, {.device = first}) + 1;
  const Tensor copy = source.to(second);
  const Tensor turned = source.view({2, 3}).t().to(second, float64);
  source.fill_(0);
  synchronize(first);
  CHECK(copy.device() == second);
  expect_values((copy * 2).to(first), {2, 4, 6, 8, 10, 12});
  expect_values(turned, {{1, 4}, {2, 5}, {3, 6}});
}

TEST_CASE("a copy between GPUs goes through the host only where they cannot be peers") {
  SKIP_UNLESS(on_simulator() && has_two_gpus(), "needs two simulated GPUs");
  int can_be_peers = 0;
  REQUIRE(FROM_DRIVER(cuDeviceCanAccessPeer)(&can_be_peers, 0, 1) == CUDA_SUCCESS);
  const DriverCounts counts;
  expect_values(arange(3.0, {.device = first}).to(second).to(first), {0, 1, 2});
  CHECK(counts.of(&KilnSimCounters::copies_through_host) == (can_be_peers != 0 ? 0 : 2));
  CHECK(counts.of(&KilnSimCounters::violations) == 0);
}

TEST_CASE("tensors on two GPUs do not mix, and a GPU that is not there is named") {
  SKIP_UNLESS(has_two_gpus(), "needs two GPUs");
  CHECK_ERROR(ones({2}, {.device = first}) + ones({2}, {.device = second}), "add", "cuda:0", "cuda:1");
  CHECK_ERROR(ones({2}, {.device = Device(DeviceType::cuda, 63)}), "cuda:63", "no such GPU");
}

TEST_CASE("two threads work side by side, on one GPU or on two") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  for (const Device other : {first, has_two_gpus() ? second : first}) {
    std::array<float, 2> totals{};
    const auto work = [&](int index, Device device) {
      const Tensor x = zeros({5000}, {.device = device});
      for (int step = 0; step < 50; ++step) x.add_(ones_like(x) * (index + 1));
      totals[index] = x.sum().item<float>();
    };
    {
      const std::jthread a(work, 0, first);
      const std::jthread b(work, 1, other);
    }
    CHECK(totals == std::array<float, 2>{250'000, 500'000});
  }
}

TEST_CASE("an application's own context stays current, and kiln works in the primary one") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  CUcontext own = nullptr;
#if CUDA_VERSION >= 13000
  REQUIRE(FROM_DRIVER(cuCtxCreate)(&own, nullptr, 0, 0) == CUDA_SUCCESS);
#else
  REQUIRE(FROM_DRIVER(cuCtxCreate)(&own, 0, 0) == CUDA_SUCCESS);
#endif
  const Tensor result = arange(3.0).atan().tan().round();
  CHECK_THROWS_AS(empty({std::int64_t{1} << 40}), OutOfMemoryError);
  empty_cache();
  CUstream stream = nullptr;
  REQUIRE(FROM_DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
  CHECK_ERROR(Stream::from_native(stream, first), "primary context");

  CUcontext current = nullptr;
  FROM_DRIVER(cuCtxGetCurrent)(&current);
  CHECK(current == own);
  REQUIRE(FROM_DRIVER(cuCtxDestroy)(own) == CUDA_SUCCESS);
  expect_values(result + 1, {1, 2, 3});
}

}  // namespace
}  // namespace kiln::test
