#pragma once

// Attention: long causal sequences, the short ones of encoders, and a decoding step.

#include "groups/networks.h"

namespace benchmark {

struct AttentionShape {
  std::int64_t batch = 1;
  std::int64_t heads = 12;
  std::int64_t key_heads = heads;
  std::int64_t queries;
  std::int64_t keys = queries;
  std::int64_t width = 64;
  bool is_causal = false;
  /// If not 0, a boolean mask shows so many keys.
  std::int64_t visible = 0;
  bool has_backward = false;
};

inline Work attention_step(const AttentionShape& shape) {
  const TrainingMode mode;
  // Heads are views of [batch, tokens, heads, width] memory, as in a model.
  const auto operand = [&](std::int64_t tokens, std::int64_t heads) {
    return input({shape.batch, tokens, heads, shape.width})
        .transpose(1, 2)
        .detach()
        .requires_grad_(shape.has_backward);
  };
  const std::vector<Tensor> in{operand(shape.queries, shape.heads), operand(shape.keys, shape.key_heads),
                               operand(shape.keys, shape.key_heads)};
  const Tensor mask =
      shape.visible == 0 ? Tensor() : lib::arange(shape.keys).lt(shape.visible).view({1, 1, 1, -1});
  Work work = [=, incoming = in[0].detach()] {
    const TrainingMode step_mode;
#ifdef BENCHMARK_LIBTORCH
    Tensor output = lib::scaled_dot_product_attention(
        in[0], in[1], in[2], mask.defined() ? std::optional(mask) : std::nullopt, 0, shape.is_causal,
        std::nullopt, shape.heads != shape.key_heads);
#else
    Tensor output = lib::scaled_dot_product_attention(
        in[0], in[1], in[2], {.attn_mask = mask, .is_causal = shape.is_causal, .enable_gqa = true});
#endif
    return shape.has_backward ? lib::autograd::grad({output}, in, {incoming})[0] : output;
  };
  const std::int64_t gradients = shape.has_backward ? in[0].numel() + 2 * in[1].numel() : 0;
  work.result_bytes = static_cast<double>((in[0].numel() + gradients) * sizeof(float));
  return work;
}

inline void add_attention_cases(Cases& cases) {
  const auto add = [&cases](const std::string& name, const AttentionShape& shape) {
    // Two products forward and five backward, of the scores that count.
    const double scores = static_cast<double>(shape.batch * shape.heads * shape.queries *
                                              (shape.visible != 0 ? shape.visible : shape.keys)) /
                          (shape.is_causal ? 2 : 1);
    cases.push_back({"attention", name, [shape] { return attention_step(shape); }, 0,
                     scores * static_cast<double>(2 * shape.width * (shape.has_backward ? 7 : 2))});
  };
  for (const std::int64_t tokens : {1024, 4096}) {
    const std::string name = "causal, 12 heads of 64, " + std::to_string(tokens) + " tokens";
    add(name, {.queries = tokens, .is_causal = true});
    add(name + ", with backward", {.queries = tokens, .is_causal = true, .has_backward = true});
  }
  add("masked, 12 heads of 32, 16 tokens", {.queries = 16, .width = 32, .visible = 16});
  add("masked, 12 heads of 32, 128 tokens", {.queries = 128, .width = 32, .visible = 128});
  add("6 heads of 64, 197 tokens", {.heads = 6, .queries = 197});
  add("causal, batch 16, 4 heads of 32, 64 tokens, with backward",
      {.batch = 16, .heads = 4, .queries = 64, .width = 32, .is_causal = true, .has_backward = true});
  for (const std::int64_t depth : {128, 1024}) {
    add("decoding, 9 heads on 3, " + std::to_string(depth) + " of 2048 keys",
        {.heads = 9, .key_heads = 3, .queries = 1, .keys = 2048, .visible = depth});
  }
}

}  // namespace benchmark
