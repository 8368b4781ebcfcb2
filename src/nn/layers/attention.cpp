#include "kiln/layers/attention.h"

#include <array>
#include <cmath>
#include <limits>

#include "kiln/creation.h"
#include "kiln/indexing.h"
#include "kiln/init.h"
#include "kiln/shapes.h"
#include "nn/layers/shared.h"
#include "ops/nn/attention.h"
#include "ops/nn/checks.h"

namespace kiln::nn {
namespace {

constexpr OpName multihead_op = "MultiheadAttention";
constexpr double hidden_score = -std::numeric_limits<double>::infinity();

/// The query, the key and the value.
using AttentionInputs = std::array<Tensor, 3>;

MultiheadAttention::Options checked_attention(std::int64_t embed_dim, std::int64_t num_heads,
                                              MultiheadAttention::Options options) {
  if (embed_dim < 1 || num_heads < 1 || embed_dim % num_heads != 0)
    fail(multihead_op, "embed_dim must be a positive multiple of num_heads, got {} and {}", embed_dim,
         num_heads);
  ops::check_fraction(multihead_op, "dropout", options.dropout);
  options.kdim = checked_size(multihead_op, "kdim", options.kdim.value_or(embed_dim));
  options.vdim = checked_size(multihead_op, "vdim", options.vdim.value_or(embed_dim));
  return options;
}

Tensor xavier_projection(std::int64_t rows, std::int64_t columns) {
  return init::xavier_uniform_(empty({rows, columns})).requires_grad_();
}

void check_attention_inputs(const MultiheadAttention& layer, const Tensor& query, const Tensor& key,
                            const Tensor& value) {
  const MultiheadAttention::Options& options = layer.options();
  const Dims& q = impl(query, multihead_op).shape;
  const Dims& k = impl(key, multihead_op).shape;
  const Dims& v = impl(value, multihead_op).shape;
  const std::int64_t kdim = options.kdim.value_or(0);
  const std::int64_t vdim = options.vdim.value_or(0);
  const int batch_dim = options.batch_first ? 0 : 1;
  if ((q.size() == 2 || q.size() == 3) && k.size() == q.size() && v.size() == q.size() &&
      q.back() == layer.embed_dim() && k.back() == kdim && v.back() == vdim && k[0] == v[0] &&
      (q.size() == 2 || (k[1] == v[1] && q[batch_dim] == k[batch_dim])))
    return;
  fail(multihead_op,
       "expected a query, a key and a value of shapes [{0}, {2}], [{1}, {3}] and [{1}, {4}], where N may be "
       "left out, got {5}, {6} and {7}",
       options.batch_first ? "N, L" : "L, N", options.batch_first ? "N, S" : "S, N", layer.embed_dim(), kdim,
       vdim, q, k, v);
}

/// Neighbours that are one tensor share one product.
AttentionInputs projected(const MultiheadAttention& layer, const AttentionInputs& inputs) {
  const std::int64_t width = layer.embed_dim();
  const bool is_packed = layer.in_proj_weight.defined();
  Dims sizes = width;
  for (int i = 1; i < 3; ++i) {
    if (is_packed && inputs[i].is_same(inputs[i - 1])) {
      sizes[sizes.size() - 1] += width;
    } else {
      sizes.push_back(width);
    }
  }
  const auto parts = [&](const Tensor& whole) {
    return whole.defined() && sizes.size() > 1 ? whole.split(sizes) : std::vector<Tensor>(3, whole);
  };
  const std::vector<Tensor> weights =
      is_packed ? parts(layer.in_proj_weight)
                : std::vector{layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight};
  const std::vector<Tensor> biases = parts(layer.in_proj_bias);
  AttentionInputs results;
  for (int part = 0, next = 0; part < sizes.size(); ++part) {
    const Tensor product = linear(inputs[next], weights[part], biases[part]);
    if (sizes[part] == width) {
      results[next++] = product;
    } else {
      for (const Tensor& piece : product.split(width, -1)) results[next++] = piece;
    }
  }
  return results;
}

/// All masks together, as two that broadcast to the scores and may be undefined.
struct JoinedMasks {
  /// True where a key is hidden.
  Tensor hidden;
  Tensor added;

  void join(std::string_view name, const Tensor& mask, const Tensor& query) {
    if (mask.device() != query.device())
      fail(multihead_op, "{} must be on the query's device {}, got {}", name, query.device(), mask.device());
    if (mask.dtype() == bool_) {
      hidden = hidden.defined() ? hidden.logical_or(mask) : mask;
      return;
    }
    if (!mask.is_floating_point())
      fail(multihead_op, "{} must be bool or floating-point, got {}", name, mask.dtype());
    // A half type could not hold the large numbers that stand for infinity.
    const Tensor scores = mask.dtype() == query.dtype() ? mask : mask.to(compute_dtype(query.dtype()));
    added = added.defined() ? added.add(scores) : scores;
  }

  /// As the fused kernel takes it.
  Tensor as_one() const {
    if (!hidden.defined()) return added;
    return added.defined() ? where(hidden, hidden_score, added) : hidden.logical_not();
  }
};

/// `query` is [N, heads, L, width].
JoinedMasks joined_masks(const MultiheadAttention::ForwardOptions& options, const Tensor& query,
                         std::int64_t keys, bool is_batched) {
  const Dims& shape = query.shape();
  JoinedMasks masks;
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    const Dims shared{shape[2], keys};
    const Dims separate{shape[0] * shape[1], shape[2], keys};
    if (mask.shape() != shared && mask.shape() != separate)
      fail(multihead_op, "attn_mask must have shape {} or {}, got {}", shared, separate, mask.shape());
    masks.join("attn_mask", mask.dim() == 2 ? mask : mask.unflatten(0, {shape[0], shape[1]}), query);
  }
  if (const Tensor& mask = options.key_padding_mask; mask.defined()) {
    Dims expected = keys;
    if (is_batched) expected.insert(0, shape[0]);
    if (mask.shape() != expected)
      fail(multihead_op, "key_padding_mask must have shape {}, got {}", expected, mask.shape());
    masks.join("key_padding_mask", mask.reshape({shape[0], 1, 1, keys}), query);
  }
  return masks;
}

/// Adds the learned position and the one of zeros to keys or values of shape [N, heads, S, width].
Tensor with_added_positions(const Tensor& sequence, const Tensor& learned, bool adds_zeros) {
  const Dims one{sequence.size(0), sequence.size(1), 1, sequence.size(3)};
  std::vector<Tensor> parts{sequence};
  if (learned.defined())
    parts.push_back(learned.to(sequence.dtype()).reshape({one[1], 1, one[3]}).expand(one));
  if (adds_zeros) parts.push_back(sequence.new_zeros(one));
  return cat(parts, 2);
}

}  // namespace

[[gnu::cold]] MultiheadAttention::MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                                                     const Options& options)
    : embed_dim_(embed_dim),
      num_heads_(num_heads),
      options_(checked_attention(embed_dim, num_heads, options)),
      in_proj_weight(register_parameter("in_proj_weight", {})),
      q_proj_weight(register_parameter("q_proj_weight", {})),
      k_proj_weight(register_parameter("k_proj_weight", {})),
      v_proj_weight(register_parameter("v_proj_weight", {})),
      in_proj_bias(register_parameter("in_proj_bias", {})),
      bias_k(register_parameter("bias_k", {})),
      bias_v(register_parameter("bias_v", {})),
      out_proj(register_module("out_proj", Linear(embed_dim, embed_dim, {.bias = false}))) {
  if (options_.kdim == embed_dim && options_.vdim == embed_dim) {
    in_proj_weight = xavier_projection(3 * embed_dim, embed_dim);
  } else {
    q_proj_weight = xavier_projection(embed_dim, embed_dim);
    k_proj_weight = xavier_projection(embed_dim, options.kdim.value_or(embed_dim));
    v_proj_weight = xavier_projection(embed_dim, options.vdim.value_or(embed_dim));
  }
  in_proj_bias = zeros_if(options.bias, 3 * embed_dim);
  out_proj.bias = zeros_if(options.bias, embed_dim);
  if (!options.add_bias_kv) return;
  for (Tensor* position : {&bias_k, &bias_v})
    *position = init::xavier_normal_(empty({1, 1, embed_dim})).requires_grad_();
}

MultiheadAttention::Result MultiheadAttention::forward(const Tensor& query, const Tensor& key,
                                                       const Tensor& value,
                                                       const ForwardOptions& options) const {
  check_attention_inputs(*this, query, key, value);
  const bool is_batched = query.dim() == 3;
  const bool has_batch_first = options_.batch_first || !is_batched;
  const std::int64_t width = embed_dim_ / num_heads_;
  AttentionInputs heads = projected(*this, {query, key, value});
  for (Tensor& each : heads) {
    each = (is_batched ? each : each.unsqueeze(0)).unflatten(2, {num_heads_, width});
    each = has_batch_first ? each.transpose(1, 2) : each.permute({1, 2, 0, 3});
  }
  auto& [q, k, v] = heads;

  const std::int64_t keys = k.size(2);
  const bool adds_keys = bias_k.defined() || options_.add_zero_attn;
  JoinedMasks masks = joined_masks(options, q, keys, is_batched);
  // The kernel's own rule would hide the added keys, which every query sees.
  const bool needs_triangle = options.is_causal && (options.need_weights || adds_keys);
  if (needs_triangle) masks.join("is_causal", q.new_ones({q.size(2), keys}, {.dtype = bool_}).triu_(1), q);
  if (adds_keys) {
    k = with_added_positions(k, bias_k, options_.add_zero_attn);
    v = with_added_positions(v, bias_v, options_.add_zero_attn);
    for (Tensor* mask : {&masks.hidden, &masks.added}) {
      if (mask->defined()) *mask = pad(*mask, {0, k.size(2) - keys});
    }
  }

  const double dropout_p = is_training() ? options_.dropout : 0;
  Tensor mixed;
  Tensor weights;
  if (options.need_weights) {
    Tensor scores = q.mul(1 / std::sqrt(static_cast<double>(width))).matmul(k.mT());
    if (masks.added.defined()) scores = scores.add(masks.added);
    if (masks.hidden.defined()) scores = scores.masked_fill(masks.hidden, hidden_score);
    weights = dropout(scores.softmax(-1).to(v.dtype()), dropout_p);
    mixed = weights.matmul(v);
    if (options.average_attn_weights) weights = weights.mean(1);
    if (!is_batched) weights = weights.squeeze(0);
  } else {
    mixed = ops::attend(q, k, v,
                        {.attn_mask = masks.as_one(),
                         .dropout_p = dropout_p,
                         .is_causal = options.is_causal && !needs_triangle},
                        {});
  }
  mixed = has_batch_first ? mixed.transpose(1, 2) : mixed.permute({2, 0, 1, 3});
  return {out_proj(mixed.reshape(query.shape())), weights};
}

}  // namespace kiln::nn
