#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("from_blob reads and writes the caller's memory, with the caller's strides") {
  std::vector<float> pixels{1, 2, -1, 3, 4, -1};
  const Tensor image = from_blob(pixels.data(), {2, 2}, {.strides = Dims{3, 1}});
  CHECK(image.device().is_cpu());
  CHECK(image.data_ptr() == pixels.data());
  image.mul_(10);
  CHECK(pixels == std::vector<float>{10, 20, -1, 30, 40, -1});
  pixels[0] = 7;
  expect_values(image, {{7, 20}, {30, 40}});
  CHECK_ERROR(image.as_strided({6}, {1}), "as_strided");
}

TEST_CASE("a blob's deleter runs once, with the pointer, when the last view is gone") {
  float values[4] = {};
  std::vector<void*> deleted;
  const BlobOptions options{.deleter = [&](void* data) { deleted.push_back(data); }};
  Tensor tail = from_blob(values, {4}, options).slice(0, 2).detach();
  const Tensor copy = tail.clone();
  CHECK(deleted.empty());
  tail = Tensor();
  CHECK(deleted == std::vector<void*>{values});
  from_blob(values, {0}, options);
  CHECK(deleted.size() == 2);
}

TEST_CASE("a refused blob stays the caller's") {
  double values[4] = {};
  BlobOptions options{.dtype = float64, .deleter = [](void*) { FAIL_CHECK("the deleter ran"); }};
  CHECK_ERROR(from_blob(nullptr, {4}, options), "from_blob", "null");
  CHECK_ERROR(from_blob(values, {-4}, options), "from_blob", "-4");
  CHECK_ERROR(from_blob(reinterpret_cast<char*>(values) + 4, {2}, options), "from_blob", "align");
  options.strides = Dims{-1};
  CHECK_ERROR(from_blob(values, {4}, options), "from_blob", "-1");
  CHECK_ERROR(from_blob(values, {2, 2}, options), "from_blob", "[2, 2]");
  options.strides = Dims{std::int64_t{1} << 62};
  CHECK_ERROR(from_blob(values, {4}, options), "from_blob");
}

TEST_CASE("two blobs on the same memory are seen to overlap") {
  float values[4] = {1, 2, 3, 4};
  CHECK_ERROR(from_blob(values + 1, {3}).add_(from_blob(values, {3})), "add_", "overlap");
}

}  // namespace
}  // namespace kiln::test
