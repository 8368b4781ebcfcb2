#pragma once

// Attention and its gradients by plain loops, and a comparison of kiln's with them.

#include <cstdint>

#include "support/testing.h"

namespace kiln::test {

enum class TrialMask : std::uint8_t {
  none,
  /// [B, 1, 1, S], bool: each entry's first keys.
  padding,
  /// [L, S], bool: a band around the diagonal, with holes, and a first query that sees nothing.
  band,
  /// [H, L, S], in the query's dtype: biases, and -inf outside that band.
  bias,
  /// The same in float32, with a gradient.
  learned,
};

struct AttentionTrial {
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t key_heads = 1;
  std::int64_t queries = 1;
  std::int64_t keys = 1;
  std::int64_t key_width = 16;
  std::int64_t value_width = 16;
  DType dtype = float32;
  TrialMask mask = TrialMask::none;
  bool is_causal = false;
  double dropout_p = 0;
  /// Permuted, padded, stepped or misaligned, and not [B, T, H, D] memory.
  bool has_odd_layouts = false;
};

/// Compares the output and every gradient.
void expect_attention(const AttentionTrial& trial, Where where = Where());

/// The [B, H, L, S] factors that dropout applies after `manual_seed(seed)`, as the CPU shows them.
Tensor dropout_factors(const AttentionTrial& trial, std::uint64_t seed);

}  // namespace kiln::test
