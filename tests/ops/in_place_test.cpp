#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("a refused in-place operation has launched nothing and changed nothing") {
  const Tensor floats = tensor({{1.0, 2.0, 3.0}});
  const Tensor ints = tensor({1, 2, 3});
  const Tensor flags = tensor({true, false});
  const Tensor wider = ones({2, 3});
  const int launches = count_launches([&] {
    CHECK_ERROR(floats.mul_(wider), "mul_", "[2, 3]", "[1, 3]");
    CHECK_ERROR(floats.mul_(empty({0, 3})), "mul_", "[0, 3]", "[1, 3]");
    CHECK_ERROR(floats[0].add_(floats), "add_", "[1, 3]", "[3]");
    CHECK_ERROR(floats.copy_(wider), "copy_", "[2, 3]");
    CHECK_ERROR(ints.add_(0.5), "add_", "float32", "int64");
    CHECK_ERROR(ints.div_(2), "div_", "int64");
    CHECK_ERROR(ints.sqrt_(), "sqrt_", "int64");
    CHECK_ERROR(flags.add_(1), "add_", "bool");
    CHECK_ERROR(ints.narrow(0, 0, 0).mul_(0.5), "mul_", "int64");
  });
  CHECK(launches == 0);
  expect_values(floats, {{1, 2, 3}});
  expect_values(ints, {1, 2, 3});
  expect_values(flags, {true, false});
}

TEST_CASE("a target whose elements overlap is refused") {
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0});
  CHECK_ERROR(x.expand({2, 4}).add_(1), "add_", "overlap");
  CHECK_ERROR(x.expand({2, 4}).copy_(ones({2, 4})), "copy_", "overlap");
  CHECK_ERROR(x.as_strided({3, 2}, {1, 1}).mul_(2), "mul_", "overlap");
  expect_values(x, {1, 2, 3, 4});
  expect_values(x.expand({1, 4}).add_(1), {{2, 3, 4, 5}});
}

TEST_CASE("an input that partly overlaps the target is refused") {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const Tensor flat = x.flatten();
  CHECK_ERROR(flat.slice(0, 1).add_(flat.slice(0, 0, -1)), "add_", "overlap");
  CHECK_ERROR(flat.slice(0, 1).copy_(flat.slice(0, 0, -1)), "copy_", "overlap");
  CHECK_ERROR(x.add_(x.t()), "add_", "overlap");
  CHECK_ERROR(x.sub_(x[0]), "sub_", "overlap");
  CHECK_ERROR(x.div_(x[0][0]), "div_", "overlap");
  expect_values(x, {{1, 2}, {3, 4}});
}

TEST_CASE("an input may be the target itself, or other elements of its storage") {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  expect_values(x.add_(x), {{2, 4}, {6, 8}});
  expect_values(x.copy_(x), {{2, 4}, {6, 8}});
  x[0].add_(x[1]);
  x.select(1, 0).add_(x.select(1, 1));
  expect_values(x, {{20, 12}, {14, 8}});
}

TEST_CASE("an in-place add between any two views of one storage is right or refused") {
  const GeneralKernelsGuard one_kernel;
  Random random(3);
  int accepted = 0;
  for (int round = 0; round < 400; ++round) {
    const Array before = random.array({40});
    const Tensor storage = make(before).clone();
    const Dims shape = {random.integer(1, 3), random.integer(2, 4)};
    const auto any_view = [&] {
      return storage.as_strided(shape, {random.integer(0, 8), random.integer(0, 3)}, random.integer(0, 12));
    };
    const Tensor target = any_view();
    const Tensor input = any_view();
    INFO(shape, target.stride(), target.storage_offset(), " += ", input.stride(), input.storage_offset());
    Array sum = read(target);
    const Array addend = read(input);
    for (std::size_t i = 0; i < sum.values.size(); ++i) sum.values[i] += addend.values[i];
    try {
      target.add_(input);
      expect_array(target, sum);
      ++accepted;
    } catch (const Error&) {
      expect_array(storage, before, exact);
    }
  }
  CHECK(accepted > 20);
}

}  // namespace
}  // namespace kiln::test
