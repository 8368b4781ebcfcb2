#pragma once

#include <cstdint>
#include <optional>

#include "kiln/layers/linear.h"
#include "kiln/module.h"

namespace kiln::nn {

/// Attention with learned projections. A query is [L, N, E], a key [S, N, kdim] and a value [S, N, vdim].
/// With `batch_first`, N comes first, and it may also be left out.
class KILN_API MultiheadAttention : public Module {
 public:
  struct Options {
    /// Of the attention weights, in training.
    double dropout = 0;
    bool bias = true;
    /// Adds one learned key and value to every sequence.
    bool add_bias_kv = false;
    /// Adds one key and value of zeros.
    bool add_zero_attn = false;
    /// By default, `embed_dim`.
    std::optional<std::int64_t> kdim{};
    std::optional<std::int64_t> vdim{};
    bool batch_first = false;
  };

  /// A mask of bools is true where a key is hidden, and one of floats is added to the scores.
  struct ForwardOptions {
    /// [N, S].
    Tensor key_padding_mask{};
    /// Turn it off to get the fused kernel, which never stores the weights.
    bool need_weights = true;
    /// [L, S] or [N * num_heads, L, S].
    Tensor attn_mask{};
    bool average_attn_weights = true;
    /// Hides the keys after position `i` from query `i`. It needs no mask, and any that are given apply too.
    bool is_causal = false;
  };

  struct Result {
    /// Of the query's shape.
    Tensor output;
    /// [N, L, S], or [N, num_heads, L, S] if not averaged. Undefined without `need_weights`.
    Tensor weights;
  };

  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads)
      : MultiheadAttention(embed_dim, num_heads, {}) {}
  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads, const Options& options);

  Result forward(const Tensor& query, const Tensor& key, const Tensor& value) const {
    return forward(query, key, value, {});
  }
  Result forward(const Tensor& query, const Tensor& key, const Tensor& value,
                 const ForwardOptions& options) const;
  Result operator()(const Tensor& query, const Tensor& key, const Tensor& value) const {
    return forward(query, key, value);
  }
  Result operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const ForwardOptions& options) const {
    return forward(query, key, value, options);
  }

  std::int64_t embed_dim() const { return embed_dim_; }
  std::int64_t num_heads() const { return num_heads_; }
  /// With `kdim` and `vdim` filled in.
  const Options& options() const { return options_; }

 private:
  std::int64_t embed_dim_;
  std::int64_t num_heads_;
  Options options_;

 public:
  /// The three projections, one above another. If `kdim` or `vdim` differs, the next three stand for it.
  Tensor& in_proj_weight;
  Tensor& q_proj_weight;
  Tensor& k_proj_weight;
  Tensor& v_proj_weight;
  Tensor& in_proj_bias;
  Tensor& bias_k;
  Tensor& bias_v;
  Linear& out_proj;
};

}  // namespace kiln::nn
