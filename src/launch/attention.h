#pragma once

// Launching attention: `softmax(query @ key.mT * scale + mask) @ value`, with no matrix of scores in memory.
// Every tensor may have any strides, and none is copied. It is quickest where last dimensions are dense.

#include <cstdint>
#include <optional>

#include "kiln/tensor.h"

namespace kiln::launch {

/// The most keys, and the most queries in a group of heads. Kernels count both in 32 bits.
inline constexpr std::int64_t most_attention_rows = INT32_MAX - (1 << 16);

struct AttentionDropout {
  double probability = 0;
  /// The place in the random sequence is these int64 words, which a replay renews, plus the two numbers.
  Tensor seed_word{};
  Tensor offset_word{};
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
};

struct Attention {
  /// [B, H, L, E], [B, K, S, E] and [B, K, S, V], of one float dtype. H is a multiple of K, and neighbouring
  /// query heads share a key head.
  Tensor query;
  Tensor key;
  Tensor value;
  /// Broadcasts to [B, H, L, S]: bool, true where a key takes part; or float32 or the query's dtype, added.
  Tensor mask{};
  double scale = 1;
  /// If set, query `i` sees only the keys up to `i + *causal_lead`.
  std::optional<std::int64_t> causal_lead{};
  AttentionDropout dropout{};
};

/// All but the output are optional, and have the dtype in which the query's computes.
struct AttentionResults {
  /// [B, H, L, V]. A query that sees no key gets zeros.
  Tensor output;
  /// [B, H, L, 2], for `attend_backward`.
  Tensor statistics{};
  /// [B, H, L], and 0 for a query that sees no key.
  Tensor logsumexp{};
};

/// Each is optional, and like its operand; but the mask's is [B, H, L, S], in the dtype that computes.
struct AttentionGradients {
  Tensor query{};
  Tensor key{};
  Tensor value{};
  Tensor mask{};
};

/// Writes the results, which overlap no operand.
void attend(const Attention& attention, const AttentionResults& results);

/// Reads the output and the statistics that `attend` gave, and writes the gradients.
void attend_backward(const Attention& attention, const AttentionResults& results, const Tensor& grad_output,
                     const AttentionGradients& gradients);

}  // namespace kiln::launch
