#include <dlpack/dlpack.h>

#include "support/testing.h"

namespace kiln::test {
namespace {

/// Another library's 2x2 view into six floats, which counts its releases.
struct Producer {
  Producer() {
    managed.dl_tensor = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, sizeof(float)};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) { ++static_cast<Producer*>(self->manager_ctx)->releases; };
  }

  float values[6] = {0, 1, 2, 3, 4, 5};
  std::int64_t shape[2] = {2, 2};
  std::int64_t strides[2] = {1, 3};
  DLManagedTensor managed{};
  int releases = 0;
};

TEST_CASE_FIXTURE(Producer,
                  "from_dlpack shares the producer's memory and releases it once, after the last view") {
  Tensor column = from_dlpack(&managed).select(1, 1);
  expect_values(column, {4, 5});
  column.zero_();
  CHECK(values[4] == 0);
  CHECK(releases == 0);
  column = Tensor();
  CHECK(releases == 1);
}

TEST_CASE_FIXTURE(Producer, "from_dlpack accepts what the standard leaves optional") {
  managed.deleter = nullptr;
  shape[0] = 1;
  strides[0] = -7;
  expect_values(from_dlpack(&managed), {{1, 4}});
  managed.dl_tensor.strides = nullptr;
  expect_values(from_dlpack(&managed), {{1, 2}});
  shape[0] = 0;
  managed.dl_tensor.data = nullptr;
  expect_shape(from_dlpack(&managed), {0, 2});
}

TEST_CASE("a refused DLPack tensor stays its producer's") {
  const std::pair<void (*)(DLTensor&), const char*> faults[] = {
      {[](DLTensor& t) { t.dtype.code = kDLComplex; }, "type code 5"},
      {[](DLTensor& t) { t.dtype.lanes = 4; }, "4 lanes"},
      {[](DLTensor& t) { t.device.device_type = kDLVulkan; }, "device type 7"},
      {[](DLTensor& t) { t.ndim = 13; }, "13 dimensions"},
      {[](DLTensor& t) { t.shape = nullptr; }, "null"},
      {[](DLTensor& t) { t.shape[0] = -2; }, "-2"},
      {[](DLTensor& t) { t.strides[0] = -1; }, "backwards"},
      {[](DLTensor& t) { t.byte_offset = 1; }, "align"},
      {[](DLTensor& t) { t.data = nullptr; }, "null"},
  };
  for (const auto& fault : faults) {
    Producer producer;
    fault.first(producer.managed.dl_tensor);
    CHECK_ERROR(from_dlpack(&producer.managed), fault.second);
    CHECK(producer.releases == 0);
  }
  CHECK_ERROR(from_dlpack(nullptr), "from_dlpack", "null");
}

TEST_CASE("to_dlpack describes a view and keeps its memory until the receiver lets go") {
  const std::int64_t before = memory_stats().allocated_bytes;
  DLManagedTensor* managed = to_dlpack(empty({30, 40}, {.dtype = bfloat16}).t().slice(0, 1));
  const DLTensor& view = managed->dl_tensor;
  CHECK(view.device.device_type == (on_cuda() ? kDLCUDA : kDLCPU));
  CHECK(Dims(std::span(view.shape, view.ndim)) == Dims{39, 30});
  CHECK(Dims(std::span(view.strides, view.ndim)) == Dims{1, 40});
  CHECK(view.dtype.code == kDLBfloat);
  CHECK(view.dtype.bits == 16);
  CHECK(memory_stats().allocated_bytes > before);
  managed->deleter(managed);
  CHECK(memory_stats().allocated_bytes == before);
  CHECK_ERROR(to_dlpack(ones({1}, {.requires_grad = true})), "to_dlpack", "detach");
}

TEST_CASE("every dtype and layout goes out and comes back through DLPack without a copy") {
  Random random(1);
  for (const DType dtype : all_dtypes) {
    for (int round = 0; round < 5; ++round) {
      const Tensor x = random.tensor(random.shape(4, 100), dtype);
      const Tensor back = from_dlpack(to_dlpack(x));
      expect_equal(back, x);
      CHECK(back.device() == x.device());
      if (x.numel() > 0) CHECK(back.data_ptr() == x.data_ptr());
    }
  }
}

}  // namespace
}  // namespace kiln::test
