// Attention, composed of other operations, which also give its derivative.

#include "ops/nn/attention.h"

#include <cmath>
#include <limits>

#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/functional.h"
#include "ops/nn/checks.h"
#include "ops/nn/softmax.h"

namespace kiln {
namespace {

constexpr OpName attention_op = "scaled_dot_product_attention";

void check_operands(const TensorImpl& query, const TensorImpl& key, const TensorImpl& value, int least_rank) {
  if (key.dtype != query.dtype || value.dtype != query.dtype)
    fail(attention_op, "query, key and value must have one dtype, got {}, {} and {}", query.dtype, key.dtype,
         value.dtype);
  if (key.device != query.device || value.device != query.device)
    fail(attention_op, "query, key and value must be on one device, got {}, {} and {}", query.device,
         key.device, value.device);
  if (std::min({query.rank(), key.rank(), value.rank()}) < least_rank ||
      query.shape.back() != key.shape.back() || key.shape[key.rank() - 2] != value.shape[value.rank() - 2]) {
    fail(attention_op,
         "expected shapes [..., {0}L, E], [..., {0}S, E] and [..., {0}S, V], got {1}, {2} and {3}",
         least_rank == 3 ? "heads, " : "", query.shape, key.shape, value.shape);
  }
}

/// Repeats each head as often as the query has more of them.
Tensor share_heads(const Tensor& tensor, std::int64_t heads) {
  const std::int64_t own = tensor.size(-3);
  if (own == heads) return tensor;
  if (own == 0 || heads % own != 0)
    fail(attention_op, "the query's {} heads are not a multiple of {}", heads, own);
  Dims shape = tensor.shape();
  shape.insert(shape.size() - 2, heads / own);
  return tensor.unsqueeze(-3).expand(shape).flatten(-4, -3);
}

/// Query `i` sees the keys up to `i + lead`.
Tensor causal_mask(const Tensor& scores, std::int64_t lead) {
  const TensorOptions where{.device = scores.device()};
  return arange(lead, lead + scores.size(-2), 1, where).unsqueeze(1).ge(arange(scores.size(-1), where));
}

Tensor masked(const Tensor& scores, const Tensor& mask, DType dtype) {
  if (!mask.defined()) return scores;
  if (!broadcasts_to(mask.shape(), scores.shape()))
    fail(attention_op, "attn_mask of shape {} does not broadcast to the scores' shape {}", mask.shape(),
         scores.shape());
  if (mask.dtype() == bool_) return where(mask, scores, -std::numeric_limits<double>::infinity());
  if (mask.dtype() != dtype && mask.dtype() != float32)
    fail(attention_op, "attn_mask must be bool, float32 or the query's {}, got {}", dtype, mask.dtype());
  return scores.add(mask);
}

}  // namespace

Tensor ops::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                   const AttentionOptions& options, const AttentionExtras& extras) {
  check_operands(ops::float_tensor(attention_op, query), impl(key, attention_op), impl(value, attention_op),
                 options.enable_gqa ? 3 : 2);
  ops::check_fraction(attention_op, "dropout_p", options.dropout_p);
  // Scores in a half type could overflow, and would lose most of a weight's precision.
  const DType dtype = compute_dtype(query.dtype());
  const auto prepared = [&](const Tensor& tensor) {
    return options.enable_gqa ? share_heads(tensor.to(dtype), query.size(-3)) : tensor.to(dtype);
  };
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  Tensor scores = query.to(dtype).mul(scale).matmul(prepared(key).transpose(-1, -2));
  scores = masked(scores, options.attn_mask, query.dtype());
  if (options.is_causal)
    scores =
        masked(scores, causal_mask(scores, extras.aligns_ends ? key.size(-2) - query.size(-2) : 0), dtype);
  if (extras.logsumexp != nullptr) *extras.logsumexp = scores.detach().logsumexp(-1);
  return dropout(masked_softmax(scores), options.dropout_p).matmul(prepared(value)).to(query.dtype());
}

Tensor nn::functional::scaled_dot_product_attention(const Tensor& query, const Tensor& key,
                                                    const Tensor& value, const AttentionOptions& options) {
  if (options.is_causal && options.attn_mask.defined())
    fail(attention_op, "attn_mask and is_causal cannot both be given");
  return ops::attend(query, key, value, options, {});
}

}  // namespace kiln
