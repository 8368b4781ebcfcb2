// Attention.

#include "ops/nn/attention.h"
#include "kiln/creation.h"
#include "kiln/indexing.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

AttentionOptions attention_options(const Args& a, bool enable_gqa) {
  const std::string_view mask = a.has("attn_bias") ? "attn_bias" : "attn_mask";
  return {.attn_mask = a.has(mask) ? a.tensor(mask) : Tensor(),
          .dropout_p = a.real("dropout_p"),
          .is_causal = a.flag("is_causal"),
          .scale = a.optional_real("scale"),
          .enable_gqa = enable_gqa};
}

Tensor attention(const Args& a) {
  return scaled_dot_product_attention(a.tensor("query"), a.tensor("key"), a.tensor("value"),
                                      attention_options(a, a.flag("enable_gqa")));
}

/// The kernels among which PyTorch chooses. A decomposed model names the one that its machine chose.
enum class Fused : std::uint8_t { cpu, flash, efficient, cudnn };

/// The results after the log-sum-exp serve only those kernels' own backward, so their tensors are empty.
Value fused_attention(const Args& a, Fused kernel) {
  const Tensor& query = a.tensor("query");
  const Tensor& key = a.tensor("key");
  if (query.dim() != 4) a.refuse("query", "of shape [N, heads, L, E]");
  if (a.has("return_debug_mask") && a.flag("return_debug_mask")) a.refuse("return_debug_mask", "False");
  const bool has_sums =
      !a.flag("first_only") && (!a.has("compute_log_sumexp") || a.flag("compute_log_sumexp"));
  Tensor sums;
  const Tensor output =
      ops::attend(query, key, a.tensor("value"), attention_options(a, true),
                  {.aligns_ends = kernel == Fused::flash, .logsumexp = has_sums ? &sums : nullptr});
  if (a.flag("first_only")) return std::vector{output};
  if (kernel == Fused::cpu) return std::vector{output, sums};
  const Tensor unused = empty(0, {.dtype = int64, .device = query.device()});
  if (!has_sums)
    sums = empty({query.size(0), query.size(1), 0}, {.dtype = float32, .device = query.device()});
  if (kernel == Fused::efficient)
    return std::vector{output, has_sums ? pad(sums, {0, -sums.size(2) & 31}) : sums, unused, unused};
  return std::vector<Value>{output,        kernel == Fused::cudnn ? sums.unsqueeze(3) : sums,
                            Value(),       Value(),
                            query.size(2), key.size(2),
                            unused,        unused,
                            unused};
}

constexpr Entry attention_list[] = {
    {"scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, "
     "scale=None, enable_gqa=False)",
     functional | aten, [](const Args& a) { return attention(a); },
     "query=float[2,n,4], key=float[2,3,4], value=float[2,3,4]"},
    {"_scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout_p=0.0, is_causal=False, *, "
     "attn_mask=None, scale=None, first_only=False)",
     aten, [](const Args& a) { return fused_attention(a, Fused::cpu); },
     "query=float[2,2,n,4], key=float[2,2,3,4], value=float[2,2,3,4]"},
    {"_scaled_dot_product_flash_attention(query, key, value, dropout_p=0.0, is_causal=False, "
     "return_debug_mask=False, *, scale=None, first_only=False)",
     aten, [](const Args& a) { return fused_attention(a, Fused::flash); },
     "query=float[2,2,n,4], key=float[2,2,3,4], value=float[2,2,3,4]"},
    {"_scaled_dot_product_efficient_attention(query, key, value, attn_bias, compute_log_sumexp, "
     "dropout_p=0.0, is_causal=False, *, scale=None, first_only=False)",
     aten, [](const Args& a) { return fused_attention(a, Fused::efficient); },
     "query=float[2,2,n,4], key=float[2,2,3,4], value=float[2,2,3,4], attn_bias=float[2,2,n,3], "
     "compute_log_sumexp=False"},
    {"_scaled_dot_product_cudnn_attention(query, key, value, attn_bias, compute_log_sumexp, dropout_p=0.0, "
     "is_causal=False, return_debug_mask=False, *, scale=None, first_only=False)",
     aten, [](const Args& a) { return fused_attention(a, Fused::cudnn); },
     "query=float[2,2,n,4], key=float[2,2,3,4], value=float[2,2,3,4], attn_bias=None, "
     "compute_log_sumexp=True"},
};

}  // namespace

std::span<const Entry> attention_entries() { return attention_list; }

}  // namespace kiln::table
