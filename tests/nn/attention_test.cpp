#include <cmath>
#include <limits>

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

TEST_CASE("attention broadcasts any leading dimensions") {
  Random random(2);
  const auto operand = [&](const Dims& shape) { return random.dense(shape, float32, {-1, 1}); };
  const Tensor query = operand({2, 1, 3, 4, 5});
  const Tensor key = operand({2, 1, 6, 5});
  const Tensor value = operand({3, 6, 2});
  const Tensor mask = operand({2, 1, 1, 6});
  const Tensor all = attend(query, key, value, {.attn_mask = mask});
  expect_shape(all, {2, 2, 3, 4, 2});
  expect_close(all[1][0][2], attend(query[1][0][2], key[0][0], value[2], {.attn_mask = mask[0][0]}));
  expect_close(all[0][1][1], attend(query[0][0][1], key[1][0], value[1], {.attn_mask = mask[1][0]}));

  const Tensor six = operand({6, 4, 5});
  const Tensor mixed = attend(six, key.squeeze(1), value, {.enable_gqa = true});
  expect_close(mixed[2], attend(six[2], key[0][0], value[1]));
}

TEST_CASE("attention takes sizes of zero") {
  expect_values(attend(ones({1, 2}), ones({0, 2}), ones({0, 2})), {{0, 0}});
  expect_values(attend(ones({1, 0}), ones({2, 0}), tensor({{1.0}, {3.0}})), {{2}});
  expect_shape(attend(ones({0, 2, 3}), ones({1, 2, 3}), ones({1, 2, 3})), {0, 2, 3});
  for (const Dims& query_shape : {Dims{0, 2}, Dims{0, 3, 2}}) {
    const Tensor key = ones({1, 2}).requires_grad_();
    const Tensor result = attend(ones(query_shape), key, key);
    expect_values(autograd::grad({result}, {key}, {result.detach()})[0], {{0, 0}});
  }
}

TEST_CASE("a finite mask, however large, leaves a row its weights and their gradients") {
  const Tensor value = tensor({{1.0}, {3.0}}).requires_grad_();
  const Tensor mask = full({2}, std::numeric_limits<float>::lowest());
  const Tensor result = attend(ones({1, 1}), ones({2, 1}), value, {.attn_mask = mask});
  expect_values(result, {{2}});
  expect_values(autograd::grad({result}, {value}, {ones({1, 1})})[0], {{0.5}, {0.5}});
}

TEST_CASE("a NaN key spoils only the queries that see it") {
  const Tensor key = tensor({{1.0}, {not_a_number}});
  expect_values(attend(ones({2, 1}), key, ones({2, 1}), {.is_causal = true}), {{1}, {not_a_number}});
}

TEST_CASE("attention's result may be overwritten before backward") {
  Random random(3);
  const Tensor x = random.dense({3, 2}, float32, {-1, 1}).requires_grad_();
  const Tensor incoming = random.dense({3, 2});
  const Tensor expected = autograd::grad({attend(x, x, x)}, {x}, {incoming})[0];
  expect_close(autograd::grad({attend(x, x, x).add_(5)}, {x}, {incoming})[0], expected);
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
