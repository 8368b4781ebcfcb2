#include "cuda/simulation.h"

namespace kiln::test {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

Tensor mebibytes(std::int64_t count) { return empty({count * mebibyte}, {.dtype = uint8}); }

/// Leaves the simulated GPU with only so much free memory while it lives.
class SmallGpu {
 public:
  explicit SmallGpu(std::int64_t free_bytes) {
    empty_cache();
    former_ = FROM_DRIVER(kiln_sim_set_memory_size)(default_device().index(),
                                                    memory_stats().reserved_bytes + free_bytes);
  }
  ~SmallGpu() { FROM_DRIVER(kiln_sim_set_memory_size)(default_device().index(), former_); }
  SmallGpu(const SmallGpu&) = delete;
  SmallGpu& operator=(const SmallGpu&) = delete;

 private:
  std::size_t former_;
};

TEST_CASE("a request beyond the GPU's memory is an error, and the GPU stays usable") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const Tensor kept = ones({3});
  CHECK_THROWS_AS(mebibytes(4 * mebibyte), OutOfMemoryError);
  CHECK_ERROR(mebibytes(4 * mebibyte), "out of memory", "cuda:");
  expect_values(kept + 1, {2, 2, 2});
}

TEST_CASE("a full GPU recovers once a tensor is freed, by giving its cache back") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const SmallGpu gpu(100 * mebibyte);
  Tensor first = mebibytes(60);
  CHECK_THROWS_AS(mebibytes(60), OutOfMemoryError);
  const Tensor last = first.narrow(0, 0, 4).fill_(7).clone();
  first = Tensor();
  const DriverCounts counts;
  const Tensor larger = mebibytes(70);
  CHECK(counts.of(&KilnSimCounters::frees) >= 1);
  expect_values(last, {7, 7, 7, 7});
}

TEST_CASE("memory that another stream still uses is waited for before giving up") {
  SKIP_UNLESS(on_simulator(), "needs the simulated GPU");
  const SmallGpu gpu(100 * mebibyte);
  Tensor large = mebibytes(60);
  large.narrow(0, 0, 2).fill_(3);
  const Stream side(default_device());
  side.wait_stream(current_stream());
  Tensor copy;
  {
    const StreamGuard guard(side);
    copy = large.narrow(0, 0, 2).clone();
  }
  large = Tensor();
  mebibytes(60).narrow(0, 0, 2).fill_(9);
  synchronize();
  side.synchronize();
  expect_values(copy, {3, 3});
}

TEST_CASE("pageable copies of any length arrive whole, and the source may change at once") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  for (const std::int64_t count : {std::int64_t{1}, mebibyte + 1, 9 * mebibyte + 3}) {
    std::vector<std::int32_t> values(count);
    for (std::int64_t i = 0; i < count; i += 997) values[i] = static_cast<std::int32_t>(i + 1);
    const std::vector<std::int32_t> original = values;
    const Tensor on_gpu = from_blob(values.data(), {count}, {.dtype = int32}).to(default_device());
    std::fill(values.begin(), values.end(), -1);
    const Tensor back = on_gpu.cpu();
    CHECK(std::equal(original.begin(), original.end(), back.data_ptr<std::int32_t>()));
  }
}

}  // namespace
}  // namespace kiln::test
