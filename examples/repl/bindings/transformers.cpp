// `nn.MultiheadAttention`, `nn.Transformer` and its parts.

#include "interpreter.h"
#include "kiln/layers.h"
#include "module_object.h"
#include "operators.h"

namespace kiln::repl {
namespace {

using Built = std::shared_ptr<nn::Module>;

Built attention(const Invocation& a) {
  return std::make_shared<nn::MultiheadAttention>(
      a.integer("embed_dim"), a.integer("num_heads"),
      nn::MultiheadAttention::Options{a.real("dropout"), a.flag("bias"), a.flag("add_bias_kv"),
                                      a.flag("add_zero_attn"), a.optional_integer("kdim"),
                                      a.optional_integer("vdim"), a.flag("batch_first")});
}

Value attend(const Invocation& a) {
  const auto result = native_argument<nn::MultiheadAttention>(a)(
      a.tensor("query"), a.tensor("key"), a.tensor("value"),
      {a.optional_tensor("key_padding_mask"), a.flag("need_weights"), a.optional_tensor("attn_mask"),
       a.flag("average_attn_weights"), a.flag("is_causal")});
  return std::vector{result.output, result.weights};
}

nn::TransformerActivation activation_of(const Invocation& a) {
  if (a.value("activation").is(Type::string)) return std::string_view(a.text("activation"));
  const Value& given = callable_argument(a, "activation");
  // The layer would not list what such a module holds.
  const auto* module = object_as<ModuleObject>(given);
  if (module != nullptr && !(module->native().slots().empty() && module->children().items.empty()))
    a.refuse("activation", "without parameters or children");
  return [given](const Tensor& input) {
    const Value output = Interpreter::running().call(given, {{input}});
    if (!output.is_tensor()) throw ValueError("an activation must give a tensor, got " + summary(output));
    return output.tensor();
  };
}

nn::TransformerLayerOptions layer_options(const Invocation& a) {
  return {a.integer("dim_feedforward"), a.real("dropout"),    activation_of(a), a.real("layer_norm_eps"),
          a.flag("batch_first"),        a.flag("norm_first"), a.flag("bias")};
}

template <class Layer>
Built one_layer(const Invocation& a) {
  return std::make_shared<Layer>(a.integer("d_model"), a.integer("nhead"), layer_options(a));
}

/// Without its `norm`, which stays the object that the user gave; see `normalised`.
template <class Stack, class Layer>
Built stack_of(const Invocation& a) {
  require_defaults(a, "mask_check");
  const std::string& name = a.parameters()[0].name;
  const auto* layer = dynamic_cast<const Layer*>(&module_argument(a, name).native());
  if (layer == nullptr) a.refuse(name, "a " + std::string(a.name()) + "Layer");
  if (a.has("norm")) module_argument(a, "norm");
  if (a.has("enable_nested_tensor") && a.flag("enable_nested_tensor"))
    a.refuse("enable_nested_tensor", "False, since kiln has no nested tensors");
  return std::make_shared<Stack>(*layer, a.integer("num_layers"));
}

/// The library applies a norm that it owns, as in a whole Transformer.
Value normalised(const Invocation& a, const nn::Layer* own_norm, const Tensor& output) {
  const std::optional<Value> norm = module_argument(a).attribute(a.interpreter(), "norm");
  return own_norm != nullptr || !norm || norm->is_none() ? output : a.interpreter().call(*norm, {{output}});
}

Built transformer(const Invocation& a) {
  require_defaults(a, "custom_encoder custom_decoder");
  const nn::TransformerLayerOptions layer = layer_options(a);
  return std::make_shared<nn::Transformer>(nn::Transformer::Options{
      a.integer("d_model"), a.integer("nhead"), a.integer("num_encoder_layers"),
      a.integer("num_decoder_layers"), layer.dim_feedforward, layer.dropout, layer.activation,
      layer.layer_norm_eps, layer.batch_first, layer.norm_first, layer.bias});
}

nn::TransformerDecoderMasks decoder_masks(const Invocation& a) {
  return {a.optional_tensor("tgt_mask"),
          a.optional_tensor("memory_mask"),
          a.optional_tensor("tgt_key_padding_mask"),
          a.optional_tensor("memory_key_padding_mask"),
          is_true(a.value("tgt_is_causal")),
          is_true(a.value("memory_is_causal"))};
}

Value transform(const Invocation& a) {
  const nn::TransformerDecoderMasks masks = decoder_masks(a);
  return native_argument<nn::Transformer>(a)(
      a.tensor("src"), a.tensor("tgt"),
      {a.optional_tensor("src_mask"), masks.tgt_mask, masks.memory_mask,
       a.optional_tensor("src_key_padding_mask"), masks.tgt_key_padding_mask, masks.memory_key_padding_mask,
       is_true(a.value("src_is_causal")), masks.tgt_is_causal, masks.memory_is_causal});
}

Value causal_mask(const Invocation& a) {
  return nn::Transformer::generate_square_subsequent_mask(a.integer("sz"), a.tensor_options());
}

const Family constructors([] {
  const std::string first = "dim_feedforward=2048, dropout=0.1, activation='relu', ";
  const std::string last =
      "layer_norm_eps=1e-05, batch_first=False, norm_first=False, bias=True, device=None, dtype=None)";
  add_layer(
      "MultiheadAttention(embed_dim, num_heads, dropout=0.0, bias=True, add_bias_kv=False, "
      "add_zero_attn=False, kdim=None, vdim=None, batch_first=False, device=None, dtype=None)",
      attention);
  add_layer("TransformerEncoderLayer(d_model, nhead, " + first + last,
            one_layer<nn::TransformerEncoderLayer>);
  add_layer("TransformerDecoderLayer(d_model, nhead, " + first + last,
            one_layer<nn::TransformerDecoderLayer>);
  add_layer(
      "TransformerEncoder(encoder_layer, num_layers, norm=None, enable_nested_tensor=False, mask_check=True)",
      stack_of<nn::TransformerEncoder, nn::TransformerEncoderLayer>);
  add_layer("TransformerDecoder(decoder_layer, num_layers, norm=None)",
            stack_of<nn::TransformerDecoder, nn::TransformerDecoderLayer>);
  add_layer("Transformer(d_model=512, nhead=8, num_encoder_layers=6, num_decoder_layers=6, " + first +
                "custom_encoder=None, custom_decoder=None, " + last,
            transformer);
  add_binding("nn.Transformer.generate_square_subsequent_mask(sz, device=None, dtype=None)", function,
              causal_mask);
  add_binding("Transformer.generate_square_subsequent_mask(self, sz, device=None, dtype=None)", global,
              causal_mask);
});

// Signatures have to be literals.
#define DECODER_INPUTS                                                               \
  "(self, tgt, memory, tgt_mask=None, memory_mask=None, tgt_key_padding_mask=None, " \
  "memory_key_padding_mask=None, tgt_is_causal=False, memory_is_causal=False)"

const Family calls{
    {"MultiheadAttention.forward(self, query, key, value, key_padding_mask=None, need_weights=True, "
     "attn_mask=None, average_attn_weights=True, is_causal=False)",
     global, [](const Invocation& a) { return attend(a); }},
    {"TransformerEncoderLayer.forward(self, src, src_mask=None, src_key_padding_mask=None, is_causal=False)",
     global,
     [](const Invocation& a) {
       return native_argument<nn::TransformerEncoderLayer>(a)(
           a.tensor("src"),
           {a.optional_tensor("src_mask"), a.optional_tensor("src_key_padding_mask"), a.flag("is_causal")});
     }},
    {"TransformerEncoder.forward(self, src, mask=None, src_key_padding_mask=None, is_causal=None)", global,
     [](const Invocation& a) {
       const auto& encoder = native_argument<nn::TransformerEncoder>(a);
       return normalised(
           a, encoder.norm,
           encoder(a.tensor("src"), {a.optional_tensor("mask"), a.optional_tensor("src_key_padding_mask"),
                                     is_true(a.value("is_causal"))}));
     }},
    {"TransformerDecoderLayer.forward" DECODER_INPUTS, global,
     [](const Invocation& a) {
       return native_argument<nn::TransformerDecoderLayer>(a)(a.tensor("tgt"), a.tensor("memory"),
                                                              decoder_masks(a));
     }},
    {"TransformerDecoder.forward" DECODER_INPUTS, global,
     [](const Invocation& a) {
       const auto& decoder = native_argument<nn::TransformerDecoder>(a);
       return normalised(a, decoder.norm, decoder(a.tensor("tgt"), a.tensor("memory"), decoder_masks(a)));
     }},
    {"Transformer.forward(self, src, tgt, src_mask=None, tgt_mask=None, memory_mask=None, "
     "src_key_padding_mask=None, tgt_key_padding_mask=None, memory_key_padding_mask=None, "
     "src_is_causal=None, "
     "tgt_is_causal=None, memory_is_causal=False)",
     global, [](const Invocation& a) { return transform(a); }},
};

#undef DECODER_INPUTS

}  // namespace
}  // namespace kiln::repl
