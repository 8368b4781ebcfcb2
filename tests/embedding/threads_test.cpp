#include <latch>
#include <thread>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// Starts `work(index)` on all the threads at once, and waits for them.
void on_threads(int count, const std::function<void(int)>& work) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      start.arrive_and_wait();
      work(index);
    });
  }
}

/// Sets the number of threads for one operation while it lives.
class ThreadCount {
 public:
  explicit ThreadCount(int threads) { set_num_threads(threads); }
  ~ThreadCount() { set_num_threads(previous_); }

 private:
  int previous_ = get_num_threads();
};

TEST_CASE("threads on their own streams share a tensor that they only read") {
  // On the CPU, large enough that each operation asks for workers.
  const std::int64_t columns = on_cuda() ? 500 : 100'000;
  const Tensor shared = ones({4, columns});
  synchronize();
  Tensors results(8);
  on_threads(8, [&](int index) {
    const Stream stream(default_device());
    const StreamGuard guard(stream);
    for (int round = 0; round < 10; ++round) results[index] = (shared[round % 4] * index).sum();
    stream.synchronize();
  });
  for (int index = 0; index < 8; ++index) expect_values(results[index], columns * index, exact);
}

TEST_CASE("threads write to separate parts of one tensor") {
  const Tensor rows = zeros({4, 3});
  on_threads(4, [&](int index) {
    for (int round = 0; round < 100; ++round) rows[index].add_(index);
  });
  expect_values(rows.select(1, 2), {0, 100, 200, 300});
}

TEST_CASE("the current stream, a trace and the choice of general kernels belong to the thread") {
  const Tensor x = ones({8});
  synchronize();
  const Stream mine(default_device());
  const StreamGuard guard(mine);
  const GeneralKernelsGuard general;
  const LaunchTrace trace;
  std::string variant_elsewhere;
  on_threads(1, [&](int) {
    CHECK((current_stream() == default_stream()));
    const LaunchTrace other;
    x.neg();
    variant_elsewhere = other.records().at(0).variant;
  });
  CHECK((current_stream() == mine));
  CHECK(trace.records().empty());
  x.neg();
  CHECK(trace.records().at(0).variant != variant_elsewhere);
}

TEST_CASE("an error in one thread's data is thrown in that thread alone") {
  const Tensor divisors = tensor({{1, 1}, {1, 0}}, {.dtype = int32});
  synchronize();
  int errors[2] = {};
  on_threads(2, [&](int index) {
    const StreamGuard guard{Stream(default_device())};
    for (int round = 0; round < 50; ++round) {
      try {
        floor_divide(divisors[0], divisors[index]).cpu();
      } catch (const Error&) {
        ++errors[index];
      }
    }
  });
  CHECK(errors[0] == 0);
  CHECK(errors[1] == 50);
}

TEST_CASE("a tensor may be freed by another thread after its maker has ended") {
  const std::int64_t before = memory_stats().allocated_bytes;
  Tensors made(4);
  on_threads(4, [&](int index) { made[index] = full({1 << (4 * index)}, 2.0); });
  for (const Tensor& x : made) expect_values(x[-1], 2);
  on_threads(4, [&](int index) { made[3 - index] = Tensor(); });
  CHECK(memory_stats().allocated_bytes == before);
}

TEST_CASE("threads that draw at once get different numbers") {
  Tensors draws(4);
  on_threads(4, [&](int index) { draws[index] = rand({16}); });
  for (int index = 1; index < 4; ++index) CHECK(values_of(draws[index]) != values_of(draws[index - 1]));
}

TEST_CASE("random numbers and elementwise results do not depend on the thread count") {
  const auto draw = [](int threads) {
    const ThreadCount count(threads);
    CHECK(get_num_threads() == threads);
    manual_seed(5);
    const Tensor uniform = rand({300'001}, {.device = "cpu"});
    return uniform - randn_like(uniform).exp();
  };
  const Tensor expected = draw(1);
  for (const int threads : {2, 3, 7}) expect_equal(draw(threads), expected);
  CHECK_ERROR(set_num_threads(0), "set_num_threads", "0");
}

TEST_CASE("a reduction is right with more threads than cores") {
  const Tensor x = ones({700, 1001}, {.device = "cpu"});
  for (const int threads : {1, 3, 16}) {
    const ThreadCount count(threads);
    expect_values(x.sum(), 700'700, exact);
    expect_values(x.sum(0).sum(), 700'700, exact);
    expect_values(x.sum(1).sum(), 700'700, exact);
  }
}

}  // namespace
}  // namespace kiln::test
