// What makes a kernel fast on a GPU and can be counted without one.

#include "cuda/simulation.h"

namespace kiln::test {
namespace {

using Counters = KilnSimCounters;

/// `work` moves at most 1.25 times the bytes of its inputs and its result, and no kernel of it has a stack
/// frame.
void expect_lean(const char* name, const std::vector<Tensor>& inputs, const std::function<Tensor()>& work) {
  INFO(std::string(name));
  synchronize();
  FROM_DRIVER(kiln_sim_count_sectors)(true);
  const DriverCounts counts;
  const Tensor result = work();
  synchronize();
  FROM_DRIVER(kiln_sim_count_sectors)(false);

  const auto bytes_of = [](const Tensor& tensor) { return tensor.numel() * element_size(tensor.dtype()); };
  auto least = static_cast<double>(bytes_of(result));
  for (const Tensor& input : inputs) least += static_cast<double>(bytes_of(input));
  const auto sectors = counts.of(&Counters::sectors_read) + counts.of(&Counters::sectors_written);
  const double ratio = 32 * static_cast<double>(sectors) / least;
  CHECK(ratio >= 1);
  CHECK(ratio <= 1.25);
  CHECK(counts.of(&Counters::launches_with_stack) == 0);
}

TEST_CASE("common kernels move little more than the minimum, and do not spill") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  for (const DType dtype : {float32, float16, float64}) {
    CAPTURE(dtype);
    const Tensor a = ones({512, 512}, {.dtype = dtype});
    const Tensor b = ones_like(a);
    expect_lean("contiguous", {a, b}, [&] { return a + b; });
    expect_lean("exp", {a}, [&] { return a.exp(); });
    expect_lean("comparison", {a, b}, [&] { return a < b; });
    expect_lean("rows of a wider matrix", {a.narrow(1, 0, 256)}, [&] { return a.narrow(1, 0, 256).exp(); });
    expect_lean("transposed copy", {a}, [&] { return a.t().contiguous(); });
    expect_lean("transposed add", {a, b}, [&] { return a + b.t(); });
    expect_lean("sum of columns", {a}, [&] { return a.sum(0); });
    expect_lean("sum of rows", {a}, [&] { return a.sum(1); });
    expect_lean("sum of all", {a}, [&] { return a.sum(); });
  }
  const Tensor images = ones({2, 64, 32, 32});
  expect_lean("to channels-last", {images}, [&] { return images.contiguous(channels_last); });
  expect_lean("sum for each channel", {images}, [&] { return images.sum({0, 2, 3}); });
  expect_lean("variance of rows", {images}, [&] { return images.view({-1, 1024}).var(1); });
  expect_lean("argmax of columns", {images}, [&] { return images.view({1024, -1}).argmax(0); });
  const Tensor unaligned = images.view({-1}).narrow(0, 1, 100'000);
  expect_lean("unaligned", {unaligned}, [&] { return unaligned.exp(); });
}

TEST_CASE("a warm elementwise operation is one launch and nothing else") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const Tensor a = ones({64, 64});
  const std::vector<std::function<Tensor()>> operations{[&] { return a + a; },
                                                        [&] { return a * 2.5; },
                                                        [&] { return a + a.t(); },
                                                        [&] { return a + a[0]; },
                                                        [&] { return a.mul_(1); },
                                                        [&] { return a[0][0].exp(); },
                                                        [&] { return a + a.to(float32); }};
  for (const auto& operation : operations) {
    operation();
    const DriverCounts counts;
    operation();
    CHECK(counts.of(&Counters::launches) == 1);
    for (const auto other : {&Counters::copies, &Counters::allocations, &Counters::synchronizations}) {
      CHECK(counts.of(other) == 0);
    }
  }
}

TEST_CASE("a steady loop neither waits, allocates nor loads") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const Tensor weights = ones({200, 300});
  const Tensor batch = ones({300}, {.device = Device(), .pin_memory = true});
  const auto step = [&](double rate) {
    const Tensor x = batch.to({.device = default_device(), .non_blocking = true});
    const Tensor error = (weights * x).tanh().sum(1, true) - randn({200, 1});
    weights.sub_(rate * error * x / error.square().sum());
  };
  step(0.1);
  step(0.2);
  const DriverCounts counts;
  for (int i = 0; i < 10; ++i) step(1.0 / (i + 2));
  for (const auto counter :
       {&Counters::synchronizations, &Counters::allocations, &Counters::frees, &Counters::module_loads}) {
    CHECK(counts.of(counter) == 0);
  }
  synchronize();
}

}  // namespace
}  // namespace kiln::test
