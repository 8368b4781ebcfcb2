#include <algorithm>
#include <cmath>
#include <limits>

#include "support/testing.h"

namespace kiln::test {
namespace {

using nn::utils::clip_grad_norm_;
using nn::utils::clip_grad_value_;
using nn::utils::get_total_norm;

constexpr double inf = std::numeric_limits<double>::infinity();

Tensor with_gradient(const Tensor& gradient) {
  Tensor parameter = empty(gradient.shape(),
                           {.dtype = gradient.dtype(), .device = gradient.device(), .requires_grad = true});
  parameter.set_grad(gradient);
  return parameter;
}

/// Gradients of several chunks, dtypes and layouts, among them neighbouring views of one buffer.
std::vector<Tensor> assorted_parameters() {
  Random random(3);
  const Tensor buffer = random.dense({8300});
  return {with_gradient(random.dense({})),
          ones({2}, {.requires_grad = true}),
          with_gradient(random.dense({0, 3})),
          with_gradient(buffer.slice(0, 1, 8250)),
          with_gradient(buffer.slice(0, 8250, 8291)),
          with_gradient(random.dense({5, 7}).t()),
          with_gradient(random.dense({12}).slice(0, 0, {}, 2)),
          with_gradient(random.dense({77}, float64))};
}

std::vector<double> all_gradients(const std::vector<Tensor>& parameters) {
  std::vector<double> all;
  for (const Tensor& parameter : parameters) {
    if (!parameter.grad().defined()) continue;
    for (const double value : parameter.grad().to_vector<double>()) all.push_back(value);
  }
  return all;
}

double plain_norm(const std::vector<double>& values, double order) {
  double total = order == -inf ? inf : 0;
  for (const double value : values) {
    const double size = std::abs(value);
    total = order == inf    ? std::max(total, size)
            : order == -inf ? std::min(total, size)
                            : total + std::pow(size, order);
  }
  return std::isinf(order) ? total : std::pow(total, 1 / order);
}

Tensor doubles(const std::vector<double>& values) {
  return tensor(values, {.dtype = float64, .device = Device()});
}

TEST_CASE("clip_grad_norm_ follows its definition for every order, dtype and layout") {
  for (const double order : {2.0, 1.0, inf, -inf, 3.5, -1.0}) {
    CAPTURE(order);
    const std::vector<Tensor> parameters = assorted_parameters();
    std::vector<double> expected = all_gradients(parameters);
    const double norm = plain_norm(expected, order);
    expect_values(clip_grad_norm_(parameters, 2 * norm + 1e-5, order), norm, Tolerance{1e-6, 0});
    CHECK(all_gradients(parameters) == expected);

    expect_dtype(clip_grad_norm_(parameters, norm / 4, order), float64);
    for (double& value : expected) value *= norm / 4 / (norm + 1e-6);
    expect_close(doubles(all_gradients(parameters)), doubles(expected), Tolerance{1e-6, 0});
  }
}

TEST_CASE("clip_grad_value_ clamps every gradient and keeps NaN") {
  std::vector<Tensor> parameters = assorted_parameters();
  parameters.push_back(with_gradient(tensor({-inf, double{NAN}, inf})));
  std::vector<double> expected = all_gradients(parameters);
  for (double& value : expected) value = std::clamp(value, -1.5, 1.5);
  clip_grad_value_(parameters, 1.5);
  expect_equal(doubles(all_gradients(parameters)), doubles(expected));
}

TEST_CASE("the norm of float16 gradients may exceed their range") {
  const Tensor parameter = with_gradient(full({1024}, 4096, {.dtype = float16}));
  const Tensor norm = clip_grad_norm_({parameter}, 16);
  expect_equal(norm, tensor(131072.0));
  expect_equal(parameter.grad(), full({1024}, 0.5, {.dtype = float16}));
}

TEST_CASE("a norm that is not finite does what it does in PyTorch") {
  const double nan = NAN;
  for (const double order : {2.0, inf}) {
    const Tensor parameter = with_gradient(tensor({3.0, inf, -4.0}));
    CHECK_ERROR(clip_grad_norm_({parameter}, 1, order, true), "clip_grad_norm_", "non-finite");
    expect_values(parameter.grad(), {3.0, inf, -4.0});
    expect_values(clip_grad_norm_({parameter}, 1, order), inf);
    expect_values(parameter.grad(), {0.0, nan, 0.0});
  }
  for (const double order : {2.0, 1.0, inf, -inf, -1.0}) {
    for (const int place : {0, 37, 69}) {
      std::vector<float> values(70, 1);
      values[place] = NAN;
      const std::vector parameters{with_gradient(tensor(values)), with_gradient(tensor({5.0}))};
      expect_values(clip_grad_norm_(parameters, 1, order), nan);
      expect_values(parameters[1].grad(), {nan});
    }
  }
}

TEST_CASE("clipping 192 gradients takes three launches, and each further 192 take two") {
  std::vector<Tensor> parameters;
  parameters.reserve(400);
  for (int i = 0; i < 400; ++i) parameters.push_back(with_gradient(tensor({3.0, -4.0})));
  const std::span<const Tensor> first(parameters.data(), 192);
  CHECK(count_launches([&] { clip_grad_norm_(first, 1000); }) == 3);
  CHECK(count_launches([&] { clip_grad_value_(first, 1000); }) == 1);
  Tensor norm;
  CHECK(count_launches([&] { norm = clip_grad_norm_(parameters, 50); }) == 7);
  expect_values(norm, 100);
  for (const int i : {0, 191, 192, 399}) expect_values(parameters[i].grad(), {1.5, -2.0});
}

TEST_CASE("the norm has the same bits at any thread count and address") {
  const Tensor values = Random(4).dense({on_cuda() ? 9000 : 300000});
  const Tensor shifted = empty({values.numel() + 1}).slice(0, 1).copy_(values);
  const int threads = get_num_threads();
  set_num_threads(1);
  const Tensor norm = get_total_norm({values});
  set_num_threads(3);
  expect_equal(get_total_norm({shifted}), norm);
  set_num_threads(threads);
}

TEST_CASE("a graph clips what each replay's gradients need") {
  const Tensor weight = zeros({2}, {.requires_grad = true});
  const Tensor input = zeros({2});
  optim::SGD optimizer({weight}, {.lr = 1});
  Tensor norm;
  const Graph graph([&] {
    (weight * input).sum().backward();
    CHECK_ERROR(clip_grad_norm_({weight}, 5, 2, true), "clip_grad_norm_", "error_if_nonfinite");
    norm = clip_grad_norm_({weight}, 5);
    clip_grad_value_({weight}, 3.5);
    optimizer.step();
    optimizer.zero_grad();
  });
  input.copy_(tensor({60.0, 80.0}));
  graph.replay();
  expect_values(norm, 100);
  input.copy_(tensor({0.0, 1.0}));
  graph.replay();
  expect_values(norm, 1);
  expect_values(weight, {-3.0, -4.5}, Tolerance{1e-6, 0});

  const Graph alone([&] { clip_grad_value_({weight}, 1); });
  weight.set_grad(input);
  CHECK_ERROR(alone.replay(), "Graph::replay", "gradient");
}

TEST_CASE("gradients on two devices are clipped together") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const std::vector parameters{with_gradient(tensor({6.0})),
                               with_gradient(tensor({8.0}, {.device = Device()}))};
  expect_values(clip_grad_norm_(parameters, 5), 10);
  expect_close(doubles(all_gradients(parameters)), doubles({3, 4}), Tolerance{1e-6, 0});
}

TEST_CASE("clipping takes nothing as nothing, and refuses bad arguments") {
  expect_values(clip_grad_norm_({ones({2}, {.requires_grad = true})}, 1), 0);
  expect_values(clip_grad_norm_({with_gradient(zeros({0}))}, 1, inf), 0);
  const Tensor parameter = with_gradient(tensor({3.0, 4.0}));
  CHECK_ERROR(clip_grad_norm_({parameter}, -1), "max_norm", "-1");
  CHECK_ERROR(clip_grad_norm_({parameter}, 1, 0), "norm_type");
  CHECK_ERROR(clip_grad_value_({parameter}, NAN), "clip_value", "nan");
  CHECK_ERROR((clip_grad_norm_({parameter, parameter}, 1)), "parameter 1", "once");
  CHECK_ERROR(clip_grad_value_({with_gradient(tensor({1.0}).expand({3}))}, 1), "overlap");
  CHECK_ERROR(get_total_norm({tensor({1})}), "floating-point");
  nn::utils::clip_grads_with_norm_({parameter}, 2, parameter.grad()[1]);
  expect_values(parameter.grad(), {1.5, 2.0}, Tolerance{1e-6, 0});
}

}  // namespace
}  // namespace kiln::test
