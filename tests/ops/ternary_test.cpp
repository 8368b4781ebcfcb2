#include "support/testing.h"

namespace kiln::test {
namespace {

TEST_CASE("where picks from tensors or numbers, and the side not taken has no effect") {
  const Tensor mask = tensor({true, false, true});
  const Tensor a = tensor({1.0, not_a_number, 3.0});
  const Tensor b = tensor({inf, 20.0, not_a_number});
  expect_values(where(mask, a, b), {1, 20, 3});
  expect_values(a.where(mask, -1), {1, -1, 3});
  expect_equal(where(mask, 1, 0), tensor({1, 0, 1}));
  expect_values(where(tensor({{true}, {false}}), tensor({1.0, 2.0}), tensor(9.0)), {{1, 2}, {9, 9}});
  CHECK_ERROR(where(a, a, b), "where", "bool", "float32");
}

TEST_CASE("clamp takes either bound or both, and the upper one wins") {
  const Tensor x = tensor({-2.0, 0.5, 3.0, not_a_number});
  expect_values(clamp(x, 0, 1), {0, 0.5, 1, not_a_number});
  expect_values(x.clamp(0), {0, 0.5, 3, not_a_number});
  expect_values(x.clamp({}, 1), {-2, 0.5, 1, not_a_number});
  expect_values(x.clamp(2, 1), {1, 1, 1, not_a_number});
  expect_values(x.clamp(not_a_number, 1), {not_a_number, not_a_number, not_a_number, not_a_number});
  expect_equal(tensor({0, 5}).clamp(0.5, 2), tensor({0.5, 2.0}));
  expect_values(x.clamp_(tensor({0.0, 1.0, 0.0, 0.0}), tensor({9.0, 9.0, 2.0, 9.0})),
                {0, 1, 2, not_a_number});
  CHECK_ERROR(x.clamp(), "clamp", "min", "max");
}

TEST_CASE("lerp reaches both ends exactly") {
  const Tensor start = tensor({1e8, 0.1, 2.0});
  const Tensor end = tensor({0.3, 1e8, 4.0});
  expect_equal(lerp(start, end, 0), start);
  expect_equal(lerp(start, end, 1), end);
  expect_values(start.lerp_(end, tensor({1.0, 0.0, 1.5})), {0.3, 0.1, 5});
}

TEST_CASE("addcmul and addcdiv scale the product or the quotient") {
  const Tensor x = tensor({1.0, 2.0});
  const Tensor a = tensor({6.0, 8.0});
  const Tensor b = tensor({2.0, -4.0});
  expect_values(addcmul(x, a, b), {13, -30});
  expect_values(addcdiv(x, a, b), {4, 0});
  expect_values(x.addcmul_(a, b, {.value = 0.5}), {7, -14});
  expect_values(x.addcdiv_(a, b, {.value = 2}), {13, -18});
  CHECK_ERROR(addcdiv(tensor({1}), tensor({1}), tensor({1})), "addcdiv", "int64");
}

TEST_CASE("masked_fill keeps the input's dtype and broadcasts the mask") {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const Tensor mask = tensor({true, false});
  expect_values(masked_fill(x, mask, -inf), {{-inf, 2}, {-inf, 4}});
  expect_equal(tensor({1, 2}).masked_fill(mask, 7.9), tensor({7, 2}));
  expect_values(x.masked_fill_(mask, tensor(0.0)), {{0, 2}, {0, 4}});
  CHECK_ERROR(x.masked_fill(x, 0), "masked_fill", "bool");
  CHECK_ERROR(x.masked_fill(mask, x), "masked_fill", "[2, 2]");
  CHECK_ERROR(x[0].masked_fill_(tensor({{true, true}, {true, true}}), 0), "masked_fill_", "[2, 2]");
}

}  // namespace
}  // namespace kiln::test
