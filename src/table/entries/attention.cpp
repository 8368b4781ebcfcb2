// Attention.

#include "kiln/functional.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

Tensor attention(const Args& a) {
  return scaled_dot_product_attention(a.tensor("query"), a.tensor("key"), a.tensor("value"),
                                      {.attn_mask = a.optional_tensor("attn_mask"),
                                       .dropout_p = a.real("dropout_p"),
                                       .is_causal = a.flag("is_causal"),
                                       .scale = a.optional_real("scale"),
                                       .enable_gqa = a.flag("enable_gqa")});
}

constexpr Entry attention_list[] = {
    {"scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, "
     "scale=None, "
     "enable_gqa=False)",
     functional, [](const Args& a) { return attention(a); },
     "query=float[2,n,4], key=float[2,3,4], value=float[2,3,4]"},
};

}  // namespace

std::span<const Entry> attention_entries() { return attention_list; }

}  // namespace kiln::table
