#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

const auto attend = [](const Tensor& query, const Tensor& key, const Tensor& value,
                       const AttentionOptions& options = {}) {
  return scaled_dot_product_attention(query, key, value, options);
};

TEST_CASE("attention averages the values that its scores and its mask let through") {
  // The scores are 0 and log(3), so the weights are 1/4 and 3/4.
  const Tensor query = full({2, 4}, std::log(3.0) / 2);
  const Tensor key = stack({zeros({4}), ones({4})});
  const Tensor value = tensor({{4.0}, {8.0}});
  expect_values(attend(query, key, value), {{7}, {7}});
  expect_values(attend(query, key, value, {.scale = 0}), {{6}, {6}});
  expect_values(attend(query, key, value, {.is_causal = true}), {{4}, {7}});
  expect_values(attend(query, key, value, {.attn_mask = tensor({std::log(3.0), 0.0})}), {{6}, {6}});
  expect_values(attend(query, key, value, {.attn_mask = tensor({{false, false}, {false, true}})}),
                {{0}, {8}});
  expect_values(attend(query, key, value, {.dropout_p = 1}), {{0}, {0}});
}

TEST_CASE("neighbouring query heads share a head of the key and the value") {
  const Tensor value = tensor({1.0, 2.0}).view({2, 1, 1});
  expect_values(attend(ones({4, 1, 1}), value, value, {.enable_gqa = true}).flatten(), {1, 1, 2, 2});
  CHECK_ERROR(attend(ones({3, 1, 1}), value, value, {.enable_gqa = true}), "attention", "3 heads");
}

TEST_CASE("attention refuses operands that do not fit") {
  const Tensor x = ones({2, 3});
  CHECK_ERROR(attend(x, ones({2, 4}), x), "attention", "[2, 4]");
  CHECK_ERROR(attend(x, x, x.to(float64)), "attention", "float64");
  CHECK_ERROR(attend(x, x, x, {.attn_mask = ones({3})}), "attention", "attn_mask", "[3]");
  CHECK_ERROR(attend(x, x, x, {.attn_mask = ones({2}), .is_causal = true}), "attention", "is_causal");
}

TEST_CASE("attention's derivative agrees with finite differences, also for a query that sees nothing") {
  Random random(1);
  const auto operand = [&](const Dims& shape) { return random.dense(shape, float64, {-1, 1}); };
  const Tensor mask = tensor({{true, false, true}, {false, false, false}});
  expect_gradient([&](const Tensors& x) { return attend(x[0], x[1], x[2], {.attn_mask = mask}); },
                  {operand({2, 2, 2}), operand({2, 3, 2}), operand({2, 3, 1})});
}

}  // namespace
}  // namespace kiln::test
