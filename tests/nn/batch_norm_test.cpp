#include <kiln/batch_norm.h>

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

using Numbers = std::vector<Number>;

/// Batch norm in training with its backward, by plain loops.
struct Reference {
  Reference(const Array& x, const Array& weight, const Array& bias, const Array* residual, bool relu,
            const Array& grad)
      : result(x),
        of_input(x),
        of_residual(x),
        mean(weight),
        variance(weight),
        of_weight(weight),
        of_bias(weight) {
    const std::int64_t channels = x.shape[1];
    const std::int64_t inner = count_of(x.shape) / (x.shape[0] * channels);
    for (std::int64_t c = 0; c < channels; ++c) {
      std::vector<std::int64_t> places;
      for (std::int64_t i = 0; i < x.shape[0] * inner; ++i)
        places.push_back((i / inner * channels + c) * inner + i % inner);
      const auto count = static_cast<Number>(places.size());
      Number centre = 0;
      Number squares = 0;
      for (const std::int64_t i : places) centre += x.values[i] / count;
      for (const std::int64_t i : places) squares += (x.values[i] - centre) * (x.values[i] - centre);
      const Number deviation = std::sqrt(squares / count + 1e-5L);
      Number sum = 0;
      Number weighted_sum = 0;
      for (const std::int64_t i : places) {
        const Number unit = (x.values[i] - centre) / deviation;
        const Number y =
            unit * weight.values[c] + bias.values[c] + (residual != nullptr ? residual->values[i] : 0);
        result.values[i] = relu && y <= 0 ? 0 : y;
        of_residual.values[i] = relu && y <= 0 ? 0 : grad.values[i];
        sum += of_residual.values[i];
        weighted_sum += of_residual.values[i] * unit;
      }
      for (const std::int64_t i : places) {
        const Number unit = (x.values[i] - centre) / deviation;
        of_input.values[i] =
            (of_residual.values[i] - (sum + unit * weighted_sum) / count) * weight.values[c] / deviation;
      }
      mean.values[c] = centre;
      variance.values[c] = squares / (count - 1);
      of_weight.values[c] = weighted_sum;
      of_bias.values[c] = sum;
    }
  }

  Array result, of_input, of_residual, mean, variance, of_weight, of_bias;
};

Tensor in_norm_format(const Array& array, bool has_channels_last) {
  if (!has_channels_last) return make(array);
  Layout layout = row_major(array.shape);
  for (int d = 2; d < array.shape.size(); ++d) layout.strides[d] *= array.shape[1];
  layout.strides[1] = 1;
  return make(array, layout);
}

void expect_training(const Dims& shape, bool has_channels_last, bool is_fused, DType dtype = float32) {
  CAPTURE(to_string(shape));
  CAPTURE(has_channels_last);
  Random random(count_of(shape));
  const Array x = random.array(shape, dtype, {-1, 5});
  const Array extra = random.array(shape, dtype);
  const Array grad = random.array(shape, dtype, {-1, 1});
  const Array weight = random.array(shape[1], float32, {-2, 2});
  const Array bias = random.array(shape[1], float32, {-1, 1});
  const Reference expected(x, weight, bias, is_fused ? &extra : nullptr, true, grad);

  const Tensor input = in_norm_format(x, has_channels_last).requires_grad_();
  const Tensor residual = is_fused ? in_norm_format(extra, has_channels_last).requires_grad_() : Tensor();
  const Tensor parameters[] = {random.place(weight).requires_grad_(), random.place(bias).requires_grad_()};
  const Tensor running[] = {random.tensor(shape[1]), random.tensor(shape[1])};
  const Tensor y = batch_norm(input, running[0], running[1], parameters[0], parameters[1],
                              {.training = true, .momentum = 1, .residual = residual, .relu = true});
  const Tensor seed = in_norm_format(grad, has_channels_last);
  y.backward(seed);

  const Tolerance close = dtype == float32 ? Tolerance{2e-5, 2e-5} : Tolerance{2e-3, 2e-3};
  expect_layout(y, shape, input.stride());
  expect_array(y, expected.result, close);
  expect_array(running[0], expected.mean, Tolerance{1e-6, 1e-6});
  expect_array(running[1], expected.variance, Tolerance{3e-6, 1e-6});
  expect_array(input.grad(), expected.of_input, close);
  expect_array(parameters[0].grad(), expected.of_weight, Tolerance{2e-5, 1e-4});
  expect_array(parameters[1].grad(), expected.of_bias, Tolerance{2e-5, 1e-4});
  if (is_fused) expect_array(residual.grad(), expected.of_residual, exact);
  expect_array(seed, grad, exact);
  CHECK((guards_intact(running[0]) && guards_intact(running[1])));
}

TEST_CASE("batch_norm and its gradients match plain loops, however the work is cut") {
  for (const bool is_fused : {false, true}) {
    // Packs and tails, several strips, and enough positions for threads and for two launches on a GPU.
    for (const Dims& shape : {Dims{5, 3}, Dims{7, 1030}, Dims{3, 4, 5}, Dims{1, 1, 70001}, Dims{2, 3, 4, 8}})
      expect_training(shape, false, is_fused);
    for (const Dims& shape :
         {Dims{2, 3, 4, 5}, Dims{2, 12, 2, 3, 2}, Dims{2, 36, 40, 30}, Dims{1, 1100, 8, 8}})
      expect_training(shape, true, is_fused);
  }
}

TEST_CASE("batch_norm takes half inputs with float32 parameters") {
  expect_training({3, 8, 5, 4}, true, true, float16);
  expect_training({3, 3, 5, 4}, false, true, float16);
}

TEST_CASE("batch_norm reads an input that is not aligned for a pack") {
  const Array x = Random(1).array({5, 8});
  const auto normalize = [](const Tensor& input) {
    return batch_norm(input, {}, {}, {}, {}, {.training = true});
  };
  expect_close(normalize(make(x, {{8, 1}, 1})), normalize(make(x)), Tolerance{1e-5, 1e-6});
}

TEST_CASE("batch_norm's variance survives a large mean and a far first element") {
  Array x = Random(1).array({20000, 1}, float32, {9999, 10001});
  x.values[0] = 9900;
  const Array one{1, float32, {1}};
  const Reference expected(x, one, one, nullptr, false, x);
  const Tensor variance = make(one);
  batch_norm(make(x), make(one), variance, {}, {}, {.training = true, .momentum = 1});
  expect_array(variance, expected.variance, Tolerance{2e-4, 0});
}

TEST_CASE("batch_norm's gradients match finite differences, in both modes and fused") {
  Random random(2);
  const Tensors inputs{random.tensor({3, 2, 2}, float64), random.dense(2, float64), random.dense(2, float64),
                       random.tensor({3, 2, 2}, float64)};
  const Tensor mean = random.dense(2, float64);
  const Tensor variance = random.dense(2, float64, {1, 2});
  for (const bool training : {false, true}) {
    for (const bool relu : {false, true}) {
      const BatchNormOptions options{.training = training, .momentum = 0, .relu = relu};
      expect_gradient(
          [&](const Tensors& t) {
            BatchNormOptions fused = options;
            fused.residual = t[3];
            // The product hands backward a gradient that it may write over.
            return batch_norm(t[0], mean, variance, t[1], t[2], fused) * 2;
          },
          inputs);
    }
  }
}

TEST_CASE("training moves the running statistics as a write, and eval reads them") {
  const Tensor mean = tensor({10.0, 0.0});
  const Tensor variance = tensor({4.0, 12.0});
  const Tensor batches = zeros({}, {.dtype = int64});
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 6.0}});
  const Tensor stale = (ones(2, {.requires_grad = true}) * mean).sum();
  batch_norm(x, mean, variance, {}, {}, {.training = true, .momentum = 0.25, .num_batches_tracked = batches});
  expect_values(mean, {8, 1});
  expect_values(variance, {3.5, 11.0});
  CHECK_ERROR(stale.backward(), "mul");

  batch_norm(x, mean, variance, {}, {}, {.training = true, .momentum = {}, .num_batches_tracked = batches});
  expect_values(mean, {5.0, 2.5});
  expect_values(batches, 2);
  variance.fill_(4);
  expect_values(batch_norm(x, mean, variance, {}, {}, {.eps = 0, .num_batches_tracked = batches}),
                {{-2.0, -0.25}, {-1.0, 1.75}});
  expect_values(batches, 2);
}

TEST_CASE("a small fused batch_norm is one launch each way, and keeps NaN") {
  const Tensor x = tensor({{1.0, not_a_number}, {3.0, 6.0}}, {.requires_grad = true});
  const Tensor seed = ones({2, 2});
  Tensor y;
  CHECK(count_launches([&] { y = batch_norm(x, {}, {}, {}, {}, {.training = true, .relu = true}); }) == 1);
  CHECK(count_launches([&] { y.backward(seed); }) == 1);
  expect_values(y, {{0.0, not_a_number}, {1.0, not_a_number}}, Tolerance{1e-4, 0});
}

TEST_CASE("an empty batch leaves the running statistics, and gives the parameters zero gradients") {
  const Tensor mean = ones(2);
  const Tensor weight = ones(2, {.requires_grad = true});
  const Tensor y = batch_norm(empty({0, 2, 3}), mean, ones(2), weight, {}, {.training = true});
  expect_shape(y, {0, 2, 3});
  expect_shape(batch_norm(empty(0), mean, mean), 0);
  y.sum().backward();
  expect_values(mean, {1, 1});
  expect_values(weight.grad(), {0, 0});
}

TEST_CASE("batch_norm refuses what it cannot do, and then changes nothing") {
  const Tensor x = ones({2, 3});
  const Tensor mean = zeros(3);
  const Tensor variance = ones(3);
  const BatchNormOptions train{.training = true};
  CHECK_ERROR(batch_norm(mean, mean, variance), "batch_norm", "[3]");
  CHECK_ERROR(batch_norm(x, {}, {}), "running_mean", "not training");
  CHECK_ERROR(batch_norm(x, mean, {}, {}, {}, train), "together");
  CHECK_ERROR(batch_norm(x, mean, variance, ones(2), {}, train), "weight", "[3]", "[2]");
  CHECK_ERROR(batch_norm(x, mean, variance, {}, empty(3, {.dtype = float64}), train), "bias", "float64");
  CHECK_ERROR(batch_norm(ones({1, 3}), mean, variance, {}, {}, train), "more than one value", "[1, 3]");
  CHECK_ERROR(batch_norm(x, mean, mean, {}, {}, train), "overlaps");
  CHECK_ERROR(batch_norm(x, mean, ones(3, {.requires_grad = true})), "cannot require grad");
  CHECK_ERROR((batch_norm(x, mean, variance, {}, {}, {.training = true, .eps = 0})), "eps");
  CHECK_ERROR((batch_norm(x, mean, variance, {}, {}, {.training = true, .residual = mean})), "residual",
              "[3]");
  CHECK_ERROR((batch_norm(x, mean, variance, {}, {}, {.training = true, .momentum = {}})),
              "num_batches_tracked");
  expect_values(mean, {0, 0, 0});
}

}  // namespace
}  // namespace kiln::test
