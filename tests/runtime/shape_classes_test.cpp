#include <set>

#include "support/testing.h"

namespace kiln::test {
namespace {

LaunchRecord only_record(const std::function<void()>& work) {
  const LaunchTrace trace;
  work();
  REQUIRE(trace.records().size() == 1);
  return trace.records().front();
}

void expect_class(const Tensor& a, const Tensor& b, ShapeClass expected, const Dims& merged,
                  Where where = Where()) {
  const LaunchRecord record = only_record([&] { a - b; });
  const bool as_expected = record.shape_class == expected && record.merged_shape == merged;
  report(as_expected ? "" : std::string(to_string(record.shape_class)) + to_string(record.merged_shape),
         where);
}

TEST_CASE("filling a 0-dim tensor runs the scalar kernel") {
  const Tensor x = zeros({});
  CHECK(only_record([&] { x.fill_(1); }).shape_class == ShapeClass::scalar);
  expect_values(x, 1);
}

TEST_CASE("repeating a 0-dim tensor is an ordinary broadcast") {
  const Tensor x = tensor(2.5);
  Tensor result;
  CHECK(only_record([&] { result = x.repeat({2, 3}); }).shape_class == ShapeClass::contiguous);
  expect_values(result, {{2.5, 2.5, 2.5}, {2.5, 2.5, 2.5}});
  expect_values(x.repeat({}), 2.5);
  expect_values(x.repeat({1, 1}), {{2.5}});
  expect_shape(x.repeat({2, 0}), {2, 0});
}

TEST_CASE("an in-place multiply of an empty slice changes nothing and launches nothing") {
  const Tensor t = empty({0, 6});
  const Tensor slice = t.index({Slice(), Slice(2, None)});
  const Tensor factors = tensor({1, 2, 3, 4});
  const KernelStats before = kernel_stats();
  const LaunchRecord record = only_record([&] { slice *= factors; });
  CHECK(record.shape_class == ShapeClass::empty);
  CHECK(!record.launched);
  CHECK(kernel_stats().launches == before.launches);
  CHECK(kernel_stats().compiled == before.compiled);
  expect_array(t, {{0, 6}, float32, {}});
  CHECK_ERROR(slice *= tensor({1, 2, 3}), "mul_", "[3]", "[0, 4]");
}

TEST_CASE("a sum over an empty dimension launches a kernel only when there is something to write") {
  const Tensor x = empty({3, 0});
  CHECK(count_launches([&] { x.sum(0); }) == 0);
  CHECK(count_launches([&] { x.sum(1); }) == 1);
}

TEST_CASE("the classifier drops, orders and merges dimensions") {
  const Tensor rows = ones({4, 5, 6});
  const Tensor image = ones({2, 3, 4, 5}, {.memory_format = channels_last});
  expect_class(ones({1, 1, 1}), ones({}), ShapeClass::scalar, {});
  expect_class(rows, rows, ShapeClass::contiguous, {120});
  expect_class(rows.T(), rows.T(), ShapeClass::contiguous, {120});
  expect_class(image, image, ShapeClass::contiguous, {120});
  expect_class(rows, ones({1, 1}), ShapeClass::contiguous, {120});
  expect_class(rows, ones({6}), ShapeClass::strided, {20, 6});
  expect_class(rows, ones({4, 1, 1}), ShapeClass::strided, {4, 30});
  expect_class(rows.slice(2, 0, 6, 2), rows.slice(2, 1, 6, 2), ShapeClass::strided, {60});
}

TEST_CASE("a thousand sizes and numbers need no more kernels than there are variants") {
  const Tensor storage = ones({1000});
  const KernelStats before = kernel_stats();
  const LaunchTrace trace;
  for (int size = 1; size <= 1000; ++size) storage.narrow(0, 0, size) * (1.0 / size);

  std::set<std::string> kernels;
  std::set<std::string> variants;
  for (const LaunchRecord& record : trace.records()) {
    kernels.insert(record.hash);
    variants.insert(record.variant);
  }
  const KernelStats after = kernel_stats();
  CHECK(after.launches - before.launches == 1000);
  CHECK(kernels.size() == variants.size());
  CHECK(kernels.size() <= 3);
  CHECK(after.compiled + after.from_disk - before.compiled - before.from_disk <= 3);
}

TEST_CASE("a kernel's second launch comes from memory, and its source can be shown for either device") {
  const Tensor x = ones({8});
  const LaunchRecord first = only_record([&] { x.tanh(); });
  const LaunchRecord second = only_record([&] { x.tanh(); });
  CHECK(second.origin == KernelOrigin::memory);
  CHECK(second.hash == first.hash);
  CHECK(second.recipe == "tanh(float32) -> float32");
  CHECK(second.source(DeviceType::cuda) != second.source(DeviceType::cpu));
  CHECK(second.source(DeviceType::cpu).find("tanh(float32)") != std::string::npos);
}

TEST_CASE("the general variant is one kernel for every class") {
  const Tensor x = ones({4, 6});
  const GeneralKernelsGuard general;
  std::set<std::string> kernels;
  for (const Tensor& view : {x, x[0][0], x.slice(1, 1), x.t().slice(0, 0, 6, 2)}) {
    kernels.insert(only_record([&] { view - view; }).hash);
  }
  CHECK(kernels.size() == 1);
}

}  // namespace
}  // namespace kiln::test
