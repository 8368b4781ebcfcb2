// The small value types of the API.

#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("a Scalar keeps its kind and refuses a conversion that would lose its value") {
  CHECK(to_string(Scalar(true)) == "True");
  CHECK(to_string(Scalar(-3)) == "-3");
  CHECK(to_string(Scalar(2.0)) == "2.0");
  CHECK(to_string(Scalar(0.1)) == "0.1");
  CHECK(Scalar(2.9).to<int>() == 2);
  CHECK_ERROR(Scalar(-1).to<unsigned>(), "-1");
  CHECK_ERROR(Scalar(0x1p63).to<std::int64_t>(), "9.22");
  CHECK_ERROR(Scalar(not_a_number).to<int>(), "nan");
  CHECK_ERROR(Scalar(std::numeric_limits<std::uint64_t>::max()), "18446744073709551615");
}

TEST_CASE("dtypes and devices are read from their names") {
  for (const DType dtype : all_dtypes) CHECK((parse_dtype(to_string(dtype)) == dtype));
  CHECK(to_string(bool_) == "bool");
  CHECK(!parse_dtype("complex64"));
  CHECK(Device("cuda:1") == Device(DeviceType::cuda, 1));
  CHECK(to_string(Device("cuda")) == "cuda:0");
  CHECK(Device("auto") == best_device());
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"}) {
    CHECK_ERROR(Device(name), name);
  }
  CHECK_ERROR(empty({1}, {.device = "cuda:63"}), "cuda");
}

TEST_CASE("Dims refuses more numbers than it can hold") {
  CHECK(to_string(Dims(std::vector{2, 3})) == "[2, 3]");
  CHECK_ERROR(Dims(std::vector<int>(Dims::capacity + 1)), "12");
}

}  // namespace
}  // namespace kiln::test
