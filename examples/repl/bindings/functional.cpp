#include <kiln/functional.h>

#include "binding.h"

namespace kiln::repl {
namespace {

Tensor attention(const Invocation& a) {
  return scaled_dot_product_attention(a.tensor("query"), a.tensor("key"), a.tensor("value"),
                                      {.attn_mask = a.optional_tensor("attn_mask"),
                                       .dropout_p = a.real("dropout_p"),
                                       .is_causal = a.flag("is_causal"),
                                       .scale = a.optional_real("scale"),
                                       .enable_gqa = a.flag("enable_gqa")});
}

std::vector<double> scale_factors(const Invocation& a) {
  if (!a.has("scale_factor")) return {};
  const Value& given = a.value("scale_factor");
  if (!given.is_sequence()) return {a.real("scale_factor")};
  std::vector<double> factors;
  for (const Value& item : given.items()) {
    if (!item.is_number()) a.refuse("scale_factor", "a number or a sequence of numbers");
    factors.push_back(item.scalar().to<double>());
  }
  return factors;
}

Tensor resize(const Invocation& a) {
  InterpolateOptions options{
      .size = a.optional_dims("size"), .scale_factor = scale_factors(a), .mode = a.text("mode")};
  if (a.has("align_corners")) options.align_corners = a.flag("align_corners");
  options.recompute_scale_factor = a.has("recompute_scale_factor") && a.flag("recompute_scale_factor");
  options.antialias = a.flag("antialias");
  return interpolate(a.input(), options);
}

const Family functions{
    {"softmax(input, dim, dtype=None)", function | method | functional,
     [](const Invocation& a) { return a.input().softmax(a.integer("dim"), a.optional_dtype()); }},
    {"log_softmax(input, dim, dtype=None)", function | method | functional,
     [](const Invocation& a) { return a.input().log_softmax(a.integer("dim"), a.optional_dtype()); }},
    {"leaky_relu(input, negative_slope=0.01, inplace=False)", functional | in_place,
     [](const Invocation& a) { return leaky_relu(a.input(), a.real("negative_slope"), a.in_place()); }},
    {"gelu(input, *, approximate='none')", functional,
     [](const Invocation& a) { return gelu(a.input(), {a.text("approximate")}); }},
    {"silu(input, inplace=False)", functional,
     [](const Invocation& a) { return silu(a.input(), a.in_place()); }},
    {"dropout(input, p=0.5, training=True, inplace=False)", functional,
     [](const Invocation& a) { return dropout(a.input(), a.real("p"), a.flag("training"), a.in_place()); }},
    {"layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-05)", function | functional,
     [](const Invocation& a) {
       return layer_norm(a.input(), a.dims("normalized_shape"), a.optional_tensor("weight"),
                         a.optional_tensor("bias"), a.real("eps"));
     }},
    {"normalize(input, p=2.0, dim=1, eps=1e-12)", functional,
     [](const Invocation& a) {
       return normalize(a.input(), a.real("p"), a.optional_dims("dim"), a.real("eps"));
     }},
    {"scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, *, "
     "scale=None, "
     "enable_gqa=False)",
     functional, [](const Invocation& a) { return attention(a); }},
    {"interpolate(input, size=None, scale_factor=None, mode='nearest', align_corners=None, "
     "recompute_scale_factor=None, antialias=False)",
     functional, [](const Invocation& a) { return resize(a); }},
    {"cross_entropy(input, target, weight=None, *, ignore_index=-100, reduction='mean', label_smoothing=0.0)",
     functional,
     [](const Invocation& a) {
       return cross_entropy(a.input(), a.tensor("target"),
                            {a.optional_tensor("weight"), a.integer("ignore_index"), a.text("reduction"),
                             a.real("label_smoothing")});
     }},
    {"nll_loss(input, target, weight=None, *, ignore_index=-100, reduction='mean')", functional,
     [](const Invocation& a) {
       return nll_loss(a.input(), a.tensor("target"),
                       {a.optional_tensor("weight"), a.integer("ignore_index"), a.text("reduction")});
     }},
    {"mse_loss(input, target, *, reduction='mean')", functional,
     [](const Invocation& a) { return mse_loss(a.input(), a.tensor("target"), {a.text("reduction")}); }},
};

}  // namespace
}  // namespace kiln::repl
