#include "nn/attention_reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln::test {
namespace {

Array zeros_array(const Dims& shape, DType dtype) {
  return {shape, dtype, std::vector<Number>(count_of(shape))};
}

Array mask_for(const AttentionTrial& t, Random& random) {
  if (t.mask == TrialMask::none) return {{}, bool_, {1}};
  if (t.mask == TrialMask::padding) {
    Array mask = zeros_array({t.batch, 1, 1, t.keys}, bool_);
    for (std::int64_t b = 0; b < t.batch; ++b) std::fill_n(&mask.values[b * t.keys], t.keys / (b + 3) + 1, 1);
    return mask;
  }
  const bool is_bool = t.mask == TrialMask::band;
  Array mask =
      is_bool ? Array{{t.queries, t.keys}, bool_, std::vector<Number>(t.queries * t.keys, 1)}
              : random.array({t.heads, t.queries, t.keys}, t.mask == TrialMask::bias ? t.dtype : float32);
  for (std::int64_t i = 0; i < count_of(mask.shape); ++i) {
    const std::int64_t query = i / t.keys % t.queries;
    const std::int64_t key = i % t.keys;
    if (query == 0 || std::abs(key - query * t.keys / t.queries) > 20 || (key > 9 && random.chance(0.1)))
      mask.values[i] = is_bool ? 0 : -inf;
  }
  return mask;
}

struct Loops {
  const AttentionTrial& t;
  Array query, key, value, mask, incoming;
  /// Empty without dropout.
  std::vector<double> factors{};
  Array output = zeros_array(incoming.shape, t.dtype);
  std::vector<Array> gradients{zeros_array(query.shape, t.dtype), zeros_array(key.shape, t.dtype),
                               zeros_array(value.shape, t.dtype), zeros_array(mask.shape, mask.dtype)};

  std::vector<Number> weights_of(std::int64_t b, std::int64_t h, std::int64_t l, const Number* q,
                                 const Number* keys) const {
    std::vector<Number> weights(t.keys, -inf);
    for (std::int64_t s = 0; s < t.keys && !(t.is_causal && s > l); ++s) {
      const Number bias = mask.dtype == bool_ ? std::log(mask.at({b, h, l, s})) : mask.at({b, h, l, s});
      if (bias == -inf) continue;
      weights[s] = bias + std::inner_product(q, q + t.key_width, keys + s * t.key_width, Number{}) /
                              std::sqrt(t.key_width);
    }
    Number total = 0;
    for (Number& weight : weights) total += weight = std::exp(weight);
    for (Number& weight : weights) weight = total == 0 ? 0 : weight / total;
    return weights;
  }

  void add_row(std::int64_t b, std::int64_t h, std::int64_t l) {
    const std::int64_t row = (b * t.heads + h) * t.queries + l;
    const std::int64_t first = (b * t.key_heads + h / (t.heads / t.key_heads)) * t.keys;
    const auto line = [](Array& array, std::int64_t i) { return &array.values[i * array.shape.back()]; };
    const auto add = [](Number* to, Number factor, const Number* from, std::int64_t width) {
      for (std::int64_t j = 0; j < width; ++j) to[j] += factor * from[j];
    };
    const std::vector<Number> weights = weights_of(b, h, l, line(query, row), line(key, first));
    std::vector<Number> pulls(t.keys);
    const Number* pull = line(incoming, row);
    for (std::int64_t s = 0; s < t.keys; ++s) {
      if (weights[s] == 0) continue;
      const Number factor = factors.empty() ? 1 : factors[row * t.keys + s];
      add(line(output, row), weights[s] * factor, line(value, first + s), t.value_width);
      add(line(gradients[2], first + s), weights[s] * factor, pull, t.value_width);
      pulls[s] = factor * std::inner_product(pull, pull + t.value_width, line(value, first + s), Number{});
    }
    const Number mean = std::inner_product(weights.begin(), weights.end(), pulls.begin(), Number{});
    for (std::int64_t s = 0; s < t.keys; ++s) {
      if (weights[s] == 0) continue;
      const Number slope = weights[s] * (pulls[s] - mean);
      add(line(gradients[0], row), slope / std::sqrt(t.key_width), line(key, first + s), t.key_width);
      add(line(gradients[1], first + s), slope / std::sqrt(t.key_width), line(query, row), t.key_width);
      if (t.mask == TrialMask::learned) line(gradients[3], h * t.queries + l)[s] += slope;
    }
  }
};

/// Relative to the greatest element, since sums cancel. A half type rounds the weights and the output too.
Tolerance tolerance_for(DType dtype, const Array& expected) {
  Number greatest = 0.1;
  for (const Number value : expected.values) greatest = std::max(greatest, std::abs(value));
  const double share = dtype == float64 ? 1e-13 : dtype == float32 ? 1e-5 : dtype == float16 ? 2e-3 : 1.5e-2;
  return {.absolute = share * static_cast<double>(greatest)};
}

}  // namespace

Tensor dropout_factors(const AttentionTrial& t, std::uint64_t seed) {
  const TensorOptions on_cpu{.device = Device()};
  std::vector<float> diagonal(t.keys * t.keys);
  for (std::int64_t s = 0; s < t.keys; ++s) diagonal[s * t.keys + s] = static_cast<float>(t.keys);
  manual_seed(seed);
  return scaled_dot_product_attention(
      zeros({t.batch, t.heads, t.queries, 1}, on_cpu), zeros({t.keys, 1}, on_cpu),
      tensor(diagonal, on_cpu).view({t.keys, t.keys}), {.dropout_p = t.dropout_p});
}

void expect_attention(const AttentionTrial& t, Where where) {
  Random random(t.queries * 1000 + t.keys);
  const auto draw = [&](std::int64_t heads, std::int64_t length, std::int64_t width) {
    return random.array({t.batch, heads, length, width}, t.dtype, {-2, 2});
  };
  Loops loops{t,
              draw(t.heads, t.queries, t.key_width),
              draw(t.key_heads, t.keys, t.key_width),
              draw(t.key_heads, t.keys, t.value_width),
              mask_for(t, random),
              draw(t.heads, t.queries, t.value_width)};
  if (t.dropout_p != 0) loops.factors = values_of(dropout_factors(t, 7));
  for (double& factor : loops.factors) factor = factor == 0 ? 0 : 1 / (1 - t.dropout_p);
  for (std::int64_t row = 0; row < t.batch * t.heads * t.queries; ++row)
    loops.add_row(row / t.queries / t.heads, row / t.queries % t.heads, row % t.queries);

  const auto place = [&](const Array& array) {
    const Dims& n = array.shape;
    return t.has_odd_layouts ? random.place(array)
                             : make(array, {{n[1] * n[2] * n[3], n[3], n[1] * n[3], 1}});
  };
  Tensors inputs{place(loops.query), place(loops.key), place(loops.value)};
  AttentionOptions options{.dropout_p = t.dropout_p, .is_causal = t.is_causal, .enable_gqa = true};
  if (t.mask != TrialMask::none)
    options.attn_mask = t.has_odd_layouts ? random.place(loops.mask) : make(loops.mask);
  if (t.mask == TrialMask::learned) inputs.push_back(options.attn_mask);
  for (const Tensor& input : inputs) input.requires_grad_();

  manual_seed(7);
  const Tensor output = scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], options);
  expect_array(output, loops.output, tolerance_for(t.dtype, loops.output), where);
  const Tensors gradients = autograd::grad({output}, inputs, {place(loops.incoming)});
  for (std::size_t i = 0; i < inputs.size(); ++i)
    expect_array(gradients[i], loops.gradients[i], tolerance_for(t.dtype, loops.gradients[i]), where);
}

}  // namespace kiln::test
