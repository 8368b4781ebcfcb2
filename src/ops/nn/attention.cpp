// Attention: its checks, its operands as the kernels' four dimensions, and its derivative.

#include "ops/nn/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/handle_log.h"
#include "core/promotion.h"
#include "kiln/functional.h"
#include "launch/attention.h"
#include "ops/autocast/autocast.h"
#include "ops/creation/philox.h"
#include "ops/nn/checks.h"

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

void check_mask(const TensorImpl& mask, const Dims& scores, const TensorImpl& query) {
  if (!broadcasts_to(mask.shape, scores))
    fail(attention_op, "attn_mask of shape {} does not broadcast to the scores' shape {}", mask.shape,
         scores);
  if (mask.dtype != bool_ && mask.dtype != query.dtype && mask.dtype != float32)
    fail(attention_op, "attn_mask must be bool, float32 or the query's {}, got {}", query.dtype, mask.dtype);
  if (mask.device != query.device)
    fail(attention_op, "attn_mask must be on the query's device {}, got {}", query.device, mask.device);
}

/// The sizes before the last two, as if each shared head were repeated for the query's `heads`.
Dims leading_sizes(const Tensor& tensor, std::optional<std::int64_t> heads = {}) {
  Dims sizes = tensor.shape();
  sizes.erase(sizes.size() - 1);
  sizes.erase(sizes.size() - 1);
  if (!heads || sizes.back() == *heads) return sizes;
  if (sizes.back() == 0 || *heads % sizes.back() != 0)
    fail(attention_op, "the query's {} heads are not a multiple of {}", *heads, sizes.back());
  sizes[sizes.size() - 1] = *heads;
  return sizes;
}

Dims followed_by(Dims sizes, std::int64_t rows, std::int64_t columns) {
  sizes.push_back(rows);
  sizes.push_back(columns);
  return sizes;
}

std::int64_t heads_of(const Tensor& tensor) { return tensor.dim() < 3 ? 1 : tensor.size(-3); }

/// As [B, heads, rows, columns], where B stands for all of `leading` but the last, which counts heads.
Tensor in_four_dimensions(Tensor tensor, Dims leading, std::int64_t heads) {
  if (leading.empty()) leading.push_back(1);
  leading[leading.size() - 1] = heads;
  if (const std::int64_t own = heads_of(tensor); own != heads && own != 1) {
    Dims repeated = tensor.shape();
    repeated.insert(repeated.size() - 2, heads / own);
    tensor = tensor.unsqueeze(-3).expand(repeated).flatten(-4, -3);
  }
  const Dims shape = followed_by(leading, tensor.size(-2), tensor.size(-1));
  if (tensor.shape() != shape) tensor = tensor.expand(shape);
  if (shape.size() == 4) return tensor;
  return shape.size() == 3 ? tensor.unsqueeze(0) : tensor.flatten(0, -4);
}

/// In the operand's order of dimensions, so that the views before it pass it on with no copy. Kernels are
/// slower on rows that are not dense.
Tensor gradient_for(const Tensor& operand) {
  const TensorImpl& self = impl(operand);
  const Dims strides = strides_for(attention_op, operand);
  return allocate_strided(self.shape, strides.back() == 1 ? strides : contiguous_strides(self.shape),
                          self.dtype, self.device);
}

/// The user may have overwritten the output, which is then computed again.
launch::AttentionResults saved_results(const ops::Backward& backward, const launch::Attention& attention) {
  const autograd::Saved& output = backward.node.saved[4];
  if (properties_of(output.tensor, attention_op).storage->version() == output.version)
    return {backward.saved(4), backward.saved(5)};
  const Tensor again =
      allocate(attention_op, backward.grad().shape(), attention.query.dtype(), attention.query.device());
  launch::attend(attention, {again});
  return {again, backward.saved(5)};
}

/// Dropout stores no mask: backward makes the same draw again.
struct AttentionDerivative {
  ops::Gradients operator()(const ops::Backward& backward) const {
    exempt_from_capture(dropout.seed_word);
    exempt_from_capture(dropout.offset_word);
    const launch::Attention attention{backward.saved(0),
                                      backward.saved(1),
                                      backward.saved(2),
                                      backward.saved(3),
                                      scale,
                                      causal_lead,
                                      dropout};
    const auto wanted = [&](std::size_t i) {
      return backward.needs(i) ? gradient_for(backward.saved(i)) : Tensor();
    };
    launch::AttentionGradients gradients{wanted(0), wanted(1), wanted(2)};
    if (attention.mask.defined() && backward.needs(3)) {
      const Tensor& query = attention.query;
      gradients.mask =
          allocate(attention_op, followed_by(leading_sizes(query), query.size(2), attention.key.size(2)),
                   compute_dtype(query.dtype()), query.device());
    }
    launch::attend_backward(attention, saved_results(backward, attention), backward.grad(), gradients);
    return {gradients.query, gradients.key, gradients.value, gradients.mask};
  }

  double scale;
  std::optional<std::int64_t> causal_lead;
  launch::AttentionDropout dropout;
};

Tensor attend_and_record(const launch::Attention& attention, Tensor* logsumexp) {
  const auto& [query, key, value, mask, scale, causal_lead, dropout] = attention;
  const std::int64_t rows = key.size(1) == 0 ? 0 : query.size(1) / key.size(1) * query.size(2);
  if (std::max(rows, key.size(2)) > launch::most_attention_rows) {
    fail(attention_op, "expected at most {} keys, and as many queries for one key head, got {} and {}",
         launch::most_attention_rows, key.size(2), rows);
  }
  const Dims leading = leading_sizes(query);
  const DType dtype = compute_dtype(query.dtype());
  const bool is_tracked = ops::tracks(query, key, value, mask);
  launch::AttentionResults results{allocate(attention_op, followed_by(leading, query.size(2), value.size(3)),
                                            query.dtype(), query.device())};
  if (is_tracked)
    results.statistics =
        allocate(attention_op, followed_by(leading, query.size(2), 2), dtype, query.device());
  if (logsumexp != nullptr) {
    results.logsumexp =
        allocate(attention_op, {leading[0], leading[1], query.size(2)}, dtype, query.device());
    *logsumexp = results.logsumexp;
  }
  launch::attend(attention, results);
  if (is_tracked) {
    ops::record(attention_op, {query, key, value, mask}, {results.output},
                {query, key, value, mask, results.output, results.statistics},
                AttentionDerivative{scale, causal_lead, dropout});
  }
  return results.output;
}

}  // namespace

Tensor ops::attend(const Tensor& given_query, const Tensor& given_key, const Tensor& given_value,
                   const AttentionOptions& options, const AttentionExtras& extras) {
  const Autocast cast(attention_op, given_query);
  const Tensor& query = cast(given_query);
  const Tensor& key = cast(given_key);
  const Tensor& value = cast(given_value);
  check_operands(ops::float_tensor(attention_op, query), impl(key, attention_op), impl(value, attention_op),
                 options.enable_gqa ? 3 : 2);
  ops::check_fraction(attention_op, "dropout_p", options.dropout_p);
  const auto shared_by = options.enable_gqa ? std::optional(query.size(-3)) : std::nullopt;
  Dims leading = leading_sizes(query);
  broadcast_into(attention_op, leading, leading_sizes(key, shared_by));
  Tensor mask = options.attn_mask;
  // Unlike PyTorch's, this autocast narrows no mask: float32's lowest value would become -inf.
  if (cast.dtype(mask)) mask = mask.to(float32);
  if (mask.defined()) check_mask(impl(mask), followed_by(leading, query.size(-2), key.size(-2)), impl(query));
  broadcast_into(attention_op, leading, leading_sizes(value, shared_by));

  const std::int64_t heads = leading.empty() ? 1 : leading.back();
  const std::int64_t key_heads = heads == 0 ? 0 : std::lcm(heads_of(key), heads_of(value));
  // Kernels skip hidden keys best where they are neighbours.
  if (mask.defined() && mask.dim() > 0 && mask.size(-1) > 1 && mask.stride(-1) > 1) mask = mask.contiguous();
  // With fewer dimensions the kernels broadcast the mask themselves.
  if (mask.defined() && mask.dim() > 3 && leading.size() > 2)
    mask = in_four_dimensions(mask, leading, heads_of(mask));
  launch::Attention attention{
      .query = in_four_dimensions(query, leading, heads),
      .key = in_four_dimensions(key, leading, key_heads),
      .value = in_four_dimensions(value, leading, key_heads),
      .mask = mask,
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))))};
  if (options.is_causal) attention.causal_lead = extras.aligns_ends ? key.size(-2) - query.size(-2) : 0;
  if (options.dropout_p > 0) {
    const Draw::Place place = Draw({}, query.device()).place();
    attention.dropout = {options.dropout_p, place.seed_word, place.offset_word, place.seed, place.offset};
  }
  const Tensor output = attend_and_record(attention, extras.logsumexp);
  return leading.size() == 2 ? output : output.view(followed_by(leading, query.size(-2), value.size(-1)));
}

Tensor nn::functional::scaled_dot_product_attention(const Tensor& query, const Tensor& key,
                                                    const Tensor& value, const AttentionOptions& options) {
  if (options.is_causal && options.attn_mask.defined())
    fail(attention_op, "attn_mask and is_causal cannot both be given");
  return ops::attend(query, key, value, options, {});
}

}  // namespace kiln
