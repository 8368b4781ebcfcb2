// The normalisations on plain, huge, tiny and offset data, against one loop in long double.

#include <kiln/normalization.h>

#include <cmath>
#include <map>

#include "support/testing.h"

namespace kiln::test {
namespace {

struct Normalisation {
  std::string_view name;
  /// Of an input of shape [N, 4, L]. The weight has one element for each channel, or else for each place
  /// along L.
  Tensor (*run)(const Tensor& input, const Tensor& weight, double eps);
  std::int64_t (*group_of)(const Dims& at);
  bool weighs_channels;
  bool is_centred = true;
};

constexpr Normalisation normalisations[] = {
    {"batch_norm",
     [](const Tensor& x, const Tensor& w, double eps) {
       return batch_norm(x, {}, {}, w, {}, {.training = true, .eps = eps});
     },
     [](const Dims& at) { return at[1]; }, true},
    {"group_norm", [](const Tensor& x, const Tensor& w, double eps) { return group_norm(x, 2, w, {}, eps); },
     [](const Dims& at) { return at[0] * 2 + at[1] / 2; }, true},
    {"instance_norm",
     [](const Tensor& x, const Tensor& w, double eps) {
       return instance_norm(x, {}, {}, w, {}, {.eps = eps});
     },
     [](const Dims& at) { return at[0] * 4 + at[1]; }, true},
    {"layer_norm",
     [](const Tensor& x, const Tensor& w, double eps) { return layer_norm(x, x.size(2), w, {}, eps); },
     [](const Dims& at) { return at[0] * 4 + at[1]; }, false},
    {"rms_norm", [](const Tensor& x, const Tensor& w, double eps) { return rms_norm(x, x.size(2), w, eps); },
     [](const Dims& at) { return at[0] * 4 + at[1]; }, false, false}};

/// The result, the input's gradient and the weight's.
std::vector<Array> normalised_by_loop(const Normalisation& kind, const Array& input, const Array& weight,
                                      const Array& grad, double eps) {
  std::vector<Array> results{
      input, input, {weight.shape, weight.dtype, std::vector<Number>(weight.values.size())}};
  struct Member {
    std::size_t element;
    std::int64_t weight;
  };
  std::map<std::int64_t, std::vector<Member>> groups;
  Dims at{0, 0, 0};
  for (std::size_t i = 0; i < input.values.size(); ++i, advance(at, input.shape))
    groups[kind.group_of(at)].push_back({i, at[kind.weighs_channels ? 1 : 2]});
  for (const auto& group : groups) {
    const auto mean_of = [&](const auto& term) {
      Number sum = 0;
      for (const Member& member : group.second) sum += term(member);
      return sum / group.second.size();
    };
    const Number mean = kind.is_centred ? mean_of([&](Member m) { return input.values[m.element]; }) : 0;
    const Number deviation =
        std::sqrt(eps + mean_of([&](Member m) { return std::pow(input.values[m.element] - mean, 2); }));
    const auto unit = [&](Member m) { return (input.values[m.element] - mean) / deviation; };
    const auto pulled = [&](Member m) { return grad.values[m.element] * weight.values[m.weight]; };
    const Number shift = kind.is_centred ? mean_of(pulled) : 0;
    const Number slope = mean_of([&](Member m) { return pulled(m) * unit(m); });
    for (const Member& m : group.second) {
      results[0].values[m.element] = unit(m) * weight.values[m.weight];
      results[1].values[m.element] = (pulled(m) - shift - unit(m) * slope) / deviation;
      results[2].values[m.weight] += grad.values[m.element] * unit(m);
    }
  }
  return results;
}

void expect_normalised(DType dtype, Range range, double eps) {
  Random random(11);
  for (const Normalisation& kind : normalisations) {
    for (const std::int64_t length : {7, 150}) {
      INFO(std::string(kind.name), " of rows of ", length, " from ", range.low, " to ", range.high);
      const Array input = random.array({3, 4, length}, dtype, range);
      const Array weight = random.array(kind.weighs_channels ? 4 : length, dtype, {0.5, 2});
      const Array grad = random.array(input.shape, dtype, {-1, 3});
      const Tensor x = make(input).detach().requires_grad_();
      const Tensor w = make(weight).detach().requires_grad_();
      const Tensor y = kind.run(x, w, eps);
      const Tensors grads = autograd::grad({y}, {x, w}, {make(grad)});
      const std::vector<Array> expected = normalised_by_loop(kind, input, weight, grad, eps);
      const Tensors actual{y, grads[0], grads[1]};
      for (int i = 0; i < 3; ++i) {
        double largest = 0;
        for (const Number value : expected[i].values)
          largest = std::max(largest, std::abs(static_cast<double>(value)));
        expect_array(actual[i], expected[i], Tolerance{0, largest * (dtype == float16 ? 1e-3 : 1e-5)});
      }
    }
  }
}

TEST_CASE("normalisations and their gradients keep their digits on plain, huge, tiny and offset data") {
  expect_normalised(float32, {-2, 2}, 1e-5);
  expect_normalised(float32, {-1e30, 2e30}, 1e-5);
  expect_normalised(float32, {-1e-27, 2e-27}, 1e-70);
  expect_normalised(float32, {99999, 100001}, 1e-5);
  expect_normalised(float16, {-3000, 3000}, 1e-5);
}

TEST_CASE("a constant row normalises to zeros, however large") {
  for (const Normalisation& kind : normalisations) {
    if (kind.is_centred) expect_equal(kind.run(full({2, 4, 4}, 3e20), ones(4), 1e-5), zeros({2, 4, 4}));
  }
}

TEST_CASE("batch norm's running variance is right for data far from zero") {
  const Tensor steps = arange(600.0).remainder(4).div(8);
  for (const Tensor& x :
       {steps.view({1, 1, 600}).expand({8, 4, 600}), steps.view({600, 1}).expand({600, 4})}) {
    const Tensor variance = zeros(4);
    batch_norm(x.add(100000), zeros(4), variance, {}, {}, {.training = true, .momentum = 1});
    const auto count = static_cast<double>(x.numel()) / 4;
    expect_close(variance, full(4, 1.25 / 64 * count / (count - 1)), Tolerance{1e-5});
  }
}

TEST_CASE("group norm keeps the format, takes a bias, and serves empty inputs") {
  Random random(12);
  const Tensor x = random.dense({2, 4, 2, 3}, float64).contiguous(channels_last);
  const Tensor bias = random.dense(4, float64);
  CHECK(group_norm(x, 2).is_contiguous(channels_last));
  expect_close(group_norm(x, 2, {}, bias),
               layer_norm(x.reshape({2, 2, 12}), 12).view(x.shape()).add(bias.view({4, 1, 1})),
               Tolerance{0, 1e-12});
  expect_gradient([](const Tensors& in) { return group_norm(in[0], 2, {}, in[1]); }, {x, bias});
  const Tensor weight = ones(4, {.requires_grad = true});
  for (const Dims& shape : {Dims{0, 4, 3}, Dims{2, 4, 0}}) {
    const Tensor y = group_norm(ones(shape), 2, weight);
    expect_equal(autograd::grad({y}, {weight}, {ones(shape)})[0], zeros(4));
  }
  CHECK_ERROR(group_norm(x, 3), "group_norm", "num_groups", "3");
  CHECK_ERROR(group_norm(x, 2, bias.narrow(0, 0, 2)), "group_norm", "weight", "[2]");
}

TEST_CASE("instance norm moves its running statistics towards the samples' mean ones") {
  const Tensor x = tensor({{{0.0, 2.0}}, {{1.0, 5.0}}});
  const Tensor mean = zeros(1);
  const Tensor variance = ones(1);
  instance_norm(x, mean, variance, {}, {}, {.momentum = 0.5});
  expect_values(mean, {1});
  expect_values(variance, {3});
  expect_values(instance_norm(x, mean, variance, {}, {}, {.use_input_stats = false, .eps = 1}),
                {{{-0.5, 0.5}}, {{0, 2}}});
  CHECK_ERROR(instance_norm(ones({2, 3, 1})), "instance_norm", "more than one value");
  CHECK_ERROR(instance_norm(x, mean), "instance_norm", "together");
}

TEST_CASE("weight norm scales each slice to its length") {
  const Tensor v = tensor({{3.0, 4.0}, {0.0, -2.0}});
  expect_values(weight_norm(v, tensor({{10.0}, {3.0}})), {{6, 8}, {0, -3}});
  expect_values(weight_norm(v[0], tensor(10.0), -1), {6, 8});
  expect_values(weight_norm(v[0], tensor({2.0, 5.0})), {2, 5});
  CHECK_ERROR(weight_norm(v, ones(3)), "weight_norm", "[2, 1]", "[3]");
}

TEST_CASE("normalize computes a half type in float32") {
  const TensorOptions half{.dtype = float16};
  expect_values(normalize(tensor({{48000.0, 64000.0}, {0.0, 0.0}}, half)), {{0.6, 0.8}, {0, 0}},
                Tolerance{1e-3});
  const Tensor x = tensor({{0.0003, -0.0004, 0.0001}}, half).requires_grad_();
  expect_values(autograd::grad({normalize(x)}, {x}, {tensor({{1.0, 2.0, -1.0}}, half)})[0],
                {{3320, 2112, -1509}}, Tolerance{1e-3});
}

}  // namespace
}  // namespace kiln::test
