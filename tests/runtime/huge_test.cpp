// More than 2^32 elements, on little memory. These use the CPU, in the CPU's run only: a simulated GPU would
// take hours.

#include <sys/mman.h>

#include "support/testing.h"

namespace kiln::test {
namespace {

constexpr std::int64_t huge_size = (std::int64_t{1} << 32) + 1000;

/// Zero bytes that take up memory only where they are written.
Tensor untouched_bytes(std::int64_t count) {
  void* pages =
      mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  // Reading then maps one shared page of zeros for every 2 MB.
  madvise(pages, count, MADV_HUGEPAGE);
  return from_blob(pages, {count}, {.dtype = uint8, .deleter = [count](void* data) { munmap(data, count); }});
}

TEST_CASE("elements that lie more than 2^32 apart are read and written") {
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  const Tensor bytes = untouched_bytes(huge_size);
  const std::int64_t gap = (std::int64_t{1} << 31) + 100;
  const Tensor corners = bytes.as_strided({3, 2}, {gap, 1});
  corners.copy_(tensor({{1, 2}, {3, 4}, {5, 6}}, {.dtype = uint8}));
  corners.add_(10);
  CHECK(bytes.data_ptr<std::uint8_t>()[2 * gap + 1] == 16);
  expect_values(corners.sum(0), {39, 42});
  expect_values(corners.t().contiguous(), {{11, 13, 15}, {12, 14, 16}});
}

TEST_CASE("a reduction counts and indexes past 2^32") {
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  const Tensor bytes = untouched_bytes(huge_size);
  bytes.data_ptr<std::uint8_t>()[huge_size - 3] = 1;
  expect_values(bytes.argmax(), huge_size - 3);

  const Tensor rows = ones({65536}, {.dtype = uint8}).expand({65537, 65536});
  expect_values(rows.sum(), std::int64_t{65537} * 65536);
}

}  // namespace
}  // namespace kiln::test
