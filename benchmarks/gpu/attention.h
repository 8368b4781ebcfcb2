#pragma once

// Attention in bfloat16, which PyTorch's side holds to its flash kernel.

#include <algorithm>

#include "layers.h"

inline std::vector<Case> attention_cases(std::int64_t side) {
  // At the full size: four sequences of 4,096 tokens with 16 heads, or one query for 8,192 keys.
  const std::int64_t batch = std::max<std::int64_t>(side / 2048, 1);
  const std::int64_t heads = batch * batch;
  const auto operand = [=](std::int64_t tokens, std::int64_t count, std::int64_t width, int period) {
    return input({batch, tokens, count, width}, period).to(kiln::bfloat16).transpose(1, 2).detach();
  };
  const auto attention = [=](std::int64_t width, bool is_causal, bool is_backward) {
    return [=]() -> Work {
      const Tensor query = operand(side / 2, heads, width, 1021).requires_grad_(is_backward);
      const Tensor key = operand(side / 2, heads, width, 509).requires_grad_(is_backward);
      const Tensor value = operand(side / 2, heads, width, 241).requires_grad_(is_backward);
      Work forward = [=] {
        return kiln::scaled_dot_product_attention(query, key, value, {.is_causal = is_causal});
      };
      return is_backward ? backward_of(forward(), {value, key, query}) : forward;
    };
  };
  const auto decoding = [=]() -> Work {
    return [query = operand(1, 4 * heads, 128, 1021), key = operand(side, heads, 128, 509),
            value = operand(side, heads, 128, 241)] {
      return kiln::scaled_dot_product_attention(query, key, value, {.enable_gqa = true});
    };
  };
  const std::string group = "flash attention";
  return {
      {group, "heads of 64", 1, attention(64, false, false)},
      {group, "causal, heads of 64", 1, attention(64, true, false)},
      {group, "causal, heads of 128", 1, attention(128, true, false)},
      {group, "causal backward, heads of 64", 1, attention(64, true, true)},
      {group, "causal backward, heads of 128", 1, attention(128, true, true)},
      {group, "decoding, grouped heads of 128", 1, decoding},
  };
}
