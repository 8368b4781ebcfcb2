#include <kiln/table.h>

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

constexpr std::string_view reductions[] = {"none", "sum", "mean"};

TEST_CASE("nll_loss picks, weighs and ignores") {
  const Tensor logs = tensor({{-1.0, -2.0, -3.0}, {-4.0, -5.0, -6.0}, {-inf, -inf, -inf}});
  const Tensor target = tensor({2, 0, -100});
  const Tensor weight = tensor({0.5, 9.0, 2.0});
  expect_values(nll_loss(logs, target, {.reduction = "none"}), {3, 4, 0});
  expect_values(nll_loss(logs, target), 3.5);
  expect_values(nll_loss(logs, target, {.weight = weight, .reduction = "sum"}), 8);
  expect_values(nll_loss(logs, target, {.weight = weight}), 3.2);
  expect_values(nll_loss(logs.t().unsqueeze(0), target.unsqueeze(0), {.reduction = "none"}), {{3, 4, 0}});
  expect_values(nll_loss(logs[0], tensor(1)), 2);
  expect_values(nll_loss(logs[0], tensor(1), {.ignore_index = 1}), not_a_number);
  expect_values(nll_loss(empty({0, 3}), empty({0}, {.dtype = int64}), {.reduction = "sum"}), 0);
}

TEST_CASE("cross_entropy gives one loss for class indices and for their one-hot probabilities") {
  const Tensor logits = tensor({{1.0, 1.0, 2.0}, {1.0, 4.0, 3.0}}).log();
  const Tensor target = tensor({2, 0});
  const Tensor probabilities = tensor({{0.0, 0.0, 1.0}, {1.0, 0.0, 0.0}});
  expect_values(cross_entropy(logits, target, {.reduction = "none"}), {std::log(2), std::log(8)});
  const double even = -(std::log(0.25 * 0.25 * 0.5) + std::log(0.125 * 0.5 * 0.375)) / 6;
  expect_values(cross_entropy(logits, target, {.label_smoothing = 0.25}), 0.75 * std::log(4) + 0.25 * even);
  for (const std::string_view reduction : {"none", "sum"}) {
    const CrossEntropyOptions options{
        .weight = tensor({1.0, 2.0, 3.0}), .reduction = reduction, .label_smoothing = 0.3};
    expect_close(cross_entropy(logits, probabilities, options), cross_entropy(logits, target, options));
  }
  expect_values(cross_entropy(logits, probabilities), std::log(4));
}

TEST_CASE("a class out of range is an error that names the loss") {
  CHECK_ERROR(cross_entropy(zeros({2, 3}), tensor({0, 3})), "cross_entropy", "out of range");
  CHECK_ERROR(nll_loss(zeros({2, 3}), tensor({-1, 0}), {.reduction = "none"}), "nll_loss", "out of range");
}

TEST_CASE("losses refuse arguments that do not fit") {
  const Tensor logits = zeros({2, 3});
  const Tensor target = tensor({0, 1});
  CHECK_ERROR(cross_entropy(logits, tensor({0})), "cross_entropy", "[2]", "[1]");
  CHECK_ERROR(cross_entropy(logits, zeros({2})), "cross_entropy", "float32");
  CHECK_ERROR(cross_entropy(logits, logits, {.ignore_index = 0}), "cross_entropy", "ignore_index");
  CHECK_ERROR(cross_entropy(logits, target, {.label_smoothing = 2}), "cross_entropy", "label_smoothing");
  CHECK_ERROR(nll_loss(logits, target, {.weight = ones({2})}), "nll_loss", "weight", "[3]");
  CHECK_ERROR(nll_loss(zeros({}), tensor(0)), "nll_loss", "[]");
  CHECK_ERROR(mse_loss(logits, logits, {.reduction = "max"}), "mse_loss", "'max'");
  CHECK_ERROR(mse_loss(logits, zeros({2})), "mse_loss", "[2, 3]");
  CHECK_ERROR(mse_loss(target, target), "mse_loss", "int64");
}

TEST_CASE("mse_loss broadcasts, and squares half values in float32") {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 6.0}});
  expect_values(mse_loss(x, tensor({1.0, 4.0}), {.reduction = "none"}), {{0, 4}, {4, 4}});
  expect_values(mse_loss(x, tensor({1.0, 4.0})), 3);
  expect_values(mse_loss(empty({0}), empty({0})), not_a_number);
  const Tensor half = tensor({256.0, 0.0}, {.dtype = float16});
  expect_values(mse_loss(half, zeros_like(half)), 32768);
}

TEST_CASE("the derivatives of losses agree with finite differences") {
  Random random(1);
  const auto operand = [&](const Dims& shape) { return random.dense(shape, float64, {0.1, 2}); };
  const Tensor weight = operand({3});
  const Tensor target = tensor({{2, 1}, {0, 2}});
  for (const std::string_view reduction : reductions) {
    INFO(std::string(reduction));
    expect_gradient([&](const Tensors& x) { return mse_loss(x[0], x[1], {reduction}); },
                    {operand({2, 3}), operand({3})});
    expect_gradient(
        [&](const Tensors& x) {
          return cross_entropy(x[0], target, {weight, 1, reduction, 0.2});
        },
        {operand({2, 3, 2})});
  }
  expect_gradient([&](const Tensors& x) { return nll_loss(x[0], tensor(1)); }, {operand({3})});
  expect_gradient([&](const Tensors& x) { return cross_entropy(x[0], x[1], {.weight = x[2]}); },
                  {operand({2, 3}), operand({2, 3}), weight});
}

TEST_CASE("the losses of an error are quadratic below their threshold and linear above it") {
  const Tensor x = tensor({0.5, -3.0, 1.0});
  const Tensor target = tensor({0.0, 1.0, 1.0});
  expect_values(l1_loss(x, target), 1.5);
  expect_values(smooth_l1_loss(x, target, {.reduction = "none", .beta = 2}), {0.0625, 3, 0});
  expect_values(smooth_l1_loss(x, target, {.reduction = "none", .beta = 0}), {0.5, 4, 0});
  expect_values(huber_loss(x, target, {.reduction = "sum", .delta = 2}), 6.125);
  CHECK_ERROR(smooth_l1_loss(x, target, {.beta = -1}), "smooth_l1_loss", "-1");
  CHECK_ERROR(huber_loss(x, target, {.delta = 0}), "huber_loss", "delta");
}

TEST_CASE("a mean loss is finite where only its sum would overflow") {
  expect_values(mse_loss(full({600}, 4e18), zeros({600})), 1.6e37, Tolerance{1e-5, 0});
  const Tensor x = full({70000}, 200, {.dtype = float16, .requires_grad = true});
  const Tensor loss = mse_loss(x, zeros_like(x));
  expect_values(loss, 40000);
  loss.backward();
  expect_values(x.grad()[0], 400.0 / 70000, Tolerance{1e-3, 0});
}

TEST_CASE("the binary cross entropies are finite and keep their digits on sure predictions") {
  const Tensor target = tensor({1.0, 0.0, 1.0, 0.0});
  expect_values(binary_cross_entropy(tensor({0.0, 1e-10, 0.5, 0.0}), target, {.reduction = "none"}),
                {100, 1e-10, std::log(2.0), 0}, Tolerance{1e-6, 0});
  expect_values(binary_cross_entropy_with_logits(tensor({-200.0, -30.0, 30.0, 200.0}), target,
                                                 {.reduction = "none", .pos_weight = tensor({2.0})}),
                {400, std::exp(-30.0), 2 * std::exp(-30.0), 200}, Tolerance{1e-6, 0});
  CHECK_ERROR(binary_cross_entropy(target + 0.5, target), "binary_cross_entropy", "between 0 and 1");
  CHECK_ERROR(binary_cross_entropy(target, ones({1})), "binary_cross_entropy", "[4]", "[1]");
  CHECK_ERROR(binary_cross_entropy_with_logits(target, target, {.weight = ones({2, 4})}), "weight", "[2, 4]");
}

TEST_CASE("kl_div takes probabilities or their logarithms, and batchmean divides by the rows") {
  const Tensor logs = tensor({{0.25, 0.75}, {0.5, 0.5}}).log();
  const double first_row = 0.5 * std::log(2.0) + 0.5 * std::log(2.0 / 3);
  expect_values(kl_div(logs, tensor({{0.5, 0.5}, {0.0, 1.0}}), {.reduction = "batchmean"}),
                (first_row + std::log(2.0)) / 2);
  expect_values(kl_div(logs, full({2, 2}, std::log(0.5)), {.reduction = "sum", .log_target = true}),
                first_row);
}

TEST_CASE("feature dropout keeps or drops whole channels, and a mask says what was kept") {
  manual_seed(5);
  const std::vector<double> values = values_of(feature_dropout(ones({10, 10, 3}), 0.5));
  int kept = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    CHECK(values[i] == values[i - i % 3]);
    kept += values[i] == 2 ? 1 : 0;
  }
  CHECK((kept > 100 && kept < 200));
  const table::Value both =
      table::call("native_dropout", {{"input", ones({50})}, {"p", 0.5}, {"train", true}});
  expect_equal(both.items()[0].tensor(), both.items()[1].tensor() * 2.0);
}

}  // namespace
}  // namespace kiln::test
