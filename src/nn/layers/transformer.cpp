#include "kiln/layers/transformer.h"

#include <limits>
#include <typeinfo>

#include "kiln/activations.h"
#include "kiln/creation.h"
#include "kiln/init.h"
#include "nn/layers/shared.h"
#include "nn/members.h"

namespace kiln::nn {
namespace {

[[gnu::cold]] MultiheadAttention& add_attention(Module& layer, const char* name, std::int64_t d_model,
                                                std::int64_t nhead, const TransformerLayerOptions& options) {
  const MultiheadAttention::Options own{
      .dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first};
  return layer.register_module(name, std::make_unique<MultiheadAttention>(d_model, nhead, own));
}

[[gnu::cold]] Linear& add_linear(Module& layer, const char* name, std::int64_t in_features,
                                 std::int64_t out_features, bool bias) {
  return layer.register_module(name,
                               std::make_unique<Linear>(in_features, out_features, Linear::Options{bias}));
}

std::unique_ptr<LayerNorm> transformer_norm(std::int64_t d_model, const TransformerLayerOptions& options) {
  return std::make_unique<LayerNorm>(d_model,
                                     LayerNorm::Options{.eps = options.layer_norm_eps, .bias = options.bias});
}

[[gnu::cold]] LayerNorm& add_norm(Module& layer, const char* name, std::int64_t d_model,
                                  const TransformerLayerOptions& options) {
  return layer.register_module(name, transformer_norm(d_model, options));
}

[[gnu::cold]] Dropout& add_dropout(Module& layer, const char* name, double p) {
  return layer.register_module(name, std::make_unique<Dropout>(p));
}

/// One of a layer's two or three blocks, with the norm and the dropout that go with it.
struct ResidualBlock {
  const LayerNorm& norm;
  const Dropout& dropout;
  bool is_norm_first;

  /// Without `memory`, it is self-attention.
  Tensor attend(const Tensor& x, const MultiheadAttention& attention, const Tensor* memory,
                const Tensor& mask, const Tensor& key_padding_mask, bool is_causal) const {
    const Tensor query = enter(x);
    const Tensor& source = memory != nullptr ? *memory : query;
    const MultiheadAttention::ForwardOptions options{.key_padding_mask = key_padding_mask,
                                                     .need_weights = false,
                                                     .attn_mask = mask,
                                                     .is_causal = is_causal};
    return leave(x, attention(query, source, source, options).output);
  }

  Tensor feed_forward(const Tensor& x, const Linear& first, const TransformerActivation& activation,
                      const Dropout& between, const Linear& second) const {
    return leave(x, second(between(activation(first(enter(x))))));
  }

  Tensor enter(const Tensor& x) const { return is_norm_first ? norm(x) : x; }
  Tensor leave(const Tensor& x, const Tensor& change) const {
    const Tensor sum = x.add(dropout(change));
    return is_norm_first ? sum : norm(sum);
  }
};

using TensorCopies = std::vector<std::pair<Tensor, Tensor>>;

/// Gives a new module the values, dtypes, devices, ties and mode of another of its class.
[[gnu::cold]] void copy_members(OpName op, const Module& from, Module& to, TensorCopies& copies) {
  const auto& source = ModuleAccess::members(from);
  auto& target = ModuleAccess::members(to);
  if (typeid(from) != typeid(to) || source.names.size() != target.names.size())
    fail(op,
         "it cannot copy a layer of a derived class, or one with added members; keep those in a ModuleList");
  to.train(from.is_training());
  auto slot = target.parameters.begin();
  for (const NamedSlot& original : source.parameters) {
    Tensor copy;
    for (const auto& [known, its_copy] : copies) {
      if (known.is_same(original.tensor)) copy = its_copy;
    }
    if (!copy.defined() && original.tensor.defined()) {
      copy = original.tensor.detach().clone().requires_grad_(original.tensor.requires_grad());
      copies.emplace_back(original.tensor, copy);
    }
    (slot++)->tensor = copy;
  }
  for (std::size_t i = 0; i < source.children.size(); ++i)
    copy_members(op, *source.children[i].second, *target.children[i].second, copies);
}

template <class Item>
[[gnu::cold]] ModuleList<Item>& add_copies(OpName op, Module& stack, const Item& layer,
                                           std::int64_t num_layers) {
  checked_size(op, "num_layers", num_layers);
  // A layer that has been moved from has nothing left to read.
  ModuleAccess::members(layer);
  auto& layers = stack.register_module("layers", std::make_unique<ModuleList<Item>>());
  for (std::int64_t i = 0; i < num_layers; ++i) {
    auto copy =
        std::make_unique<Item>(layer.self_attn.embed_dim(), layer.self_attn.num_heads(), layer.options());
    TensorCopies copies;
    copy_members(op, layer, layers.append(std::move(copy)), copies);
  }
  return layers;
}

[[gnu::cold]] Layer* add_last_norm(Module& stack, std::unique_ptr<Layer> norm) {
  return norm ? &stack.register_module("norm", std::move(norm)) : nullptr;
}

template <class Stack, class Item>
[[gnu::cold]] Stack& add_stack(Module& transformer, const char* name, std::int64_t num_layers,
                               const Transformer::Options& options) {
  const TransformerLayerOptions each{
      options.dim_feedforward, options.dropout,    options.activation, options.layer_norm_eps,
      options.batch_first,     options.norm_first, options.bias};
  const Item layer(options.d_model, options.nhead, each);
  return transformer.register_module(
      name, std::make_unique<Stack>(layer, num_layers, transformer_norm(options.d_model, each)));
}

}  // namespace

[[gnu::cold]] TransformerActivation::TransformerActivation(std::string_view name) {
  const bool is_relu = checked_choice("Transformer", "activation", name, {"relu", "gelu"}) == "relu";
  function_ = [is_relu](const Tensor& input) { return is_relu ? input.relu() : gelu(input); };
}

[[gnu::cold]] TransformerEncoderLayer::TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                               const Options& options)
    : self_attn(add_attention(*this, "self_attn", d_model, nhead, options)),
      linear1(add_linear(*this, "linear1", d_model, options.dim_feedforward, options.bias)),
      dropout(add_dropout(*this, "dropout", options.dropout)),
      linear2(add_linear(*this, "linear2", options.dim_feedforward, d_model, options.bias)),
      norm1(add_norm(*this, "norm1", d_model, options)),
      norm2(add_norm(*this, "norm2", d_model, options)),
      dropout1(add_dropout(*this, "dropout1", options.dropout)),
      dropout2(add_dropout(*this, "dropout2", options.dropout)),
      options_(options) {}

Tensor TransformerEncoderLayer::forward(const Tensor& src) const { return forward(src, {}); }

Tensor TransformerEncoderLayer::forward(const Tensor& src, const ForwardOptions& options) const {
  const ResidualBlock first{norm1, dropout1, options_.norm_first};
  const ResidualBlock second{norm2, dropout2, options_.norm_first};
  const Tensor x = first.attend(src, self_attn, nullptr, options.src_mask, options.src_key_padding_mask,
                                options.is_causal);
  return second.feed_forward(x, linear1, options_.activation, dropout, linear2);
}

[[gnu::cold]] TransformerDecoderLayer::TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                                                               const Options& options)
    : self_attn(add_attention(*this, "self_attn", d_model, nhead, options)),
      multihead_attn(add_attention(*this, "multihead_attn", d_model, nhead, options)),
      linear1(add_linear(*this, "linear1", d_model, options.dim_feedforward, options.bias)),
      dropout(add_dropout(*this, "dropout", options.dropout)),
      linear2(add_linear(*this, "linear2", options.dim_feedforward, d_model, options.bias)),
      norm1(add_norm(*this, "norm1", d_model, options)),
      norm2(add_norm(*this, "norm2", d_model, options)),
      norm3(add_norm(*this, "norm3", d_model, options)),
      dropout1(add_dropout(*this, "dropout1", options.dropout)),
      dropout2(add_dropout(*this, "dropout2", options.dropout)),
      dropout3(add_dropout(*this, "dropout3", options.dropout)),
      options_(options) {}

Tensor TransformerDecoderLayer::forward(const Tensor& tgt, const Tensor& memory,
                                        const ForwardOptions& options) const {
  const ResidualBlock first{norm1, dropout1, options_.norm_first};
  const ResidualBlock second{norm2, dropout2, options_.norm_first};
  const ResidualBlock third{norm3, dropout3, options_.norm_first};
  Tensor x = first.attend(tgt, self_attn, nullptr, options.tgt_mask, options.tgt_key_padding_mask,
                          options.tgt_is_causal);
  x = second.attend(x, multihead_attn, &memory, options.memory_mask, options.memory_key_padding_mask,
                    options.memory_is_causal);
  return third.feed_forward(x, linear1, options_.activation, dropout, linear2);
}

[[gnu::cold]] TransformerEncoder::TransformerEncoder(const TransformerEncoderLayer& encoder_layer,
                                                     std::int64_t num_layers,
                                                     std::unique_ptr<Layer> last_norm)
    : layers(add_copies("TransformerEncoder", *this, encoder_layer, num_layers)),
      norm(add_last_norm(*this, std::move(last_norm))) {}

Tensor TransformerEncoder::forward(const Tensor& src) const { return forward(src, {}); }

Tensor TransformerEncoder::forward(const Tensor& src, const ForwardOptions& options) const {
  const TransformerEncoderLayer::ForwardOptions masks{options.mask, options.src_key_padding_mask,
                                                      options.is_causal};
  Tensor x = src;
  for (const TransformerEncoderLayer& layer : layers) x = layer(x, masks);
  return norm != nullptr ? norm->forward(x) : x;
}

[[gnu::cold]] TransformerDecoder::TransformerDecoder(const TransformerDecoderLayer& decoder_layer,
                                                     std::int64_t num_layers,
                                                     std::unique_ptr<Layer> last_norm)
    : layers(add_copies("TransformerDecoder", *this, decoder_layer, num_layers)),
      norm(add_last_norm(*this, std::move(last_norm))) {}

Tensor TransformerDecoder::forward(const Tensor& tgt, const Tensor& memory,
                                   const ForwardOptions& options) const {
  Tensor x = tgt;
  for (const TransformerDecoderLayer& layer : layers) x = layer(x, memory, options);
  return norm != nullptr ? norm->forward(x) : x;
}

[[gnu::cold]] Transformer::Transformer(const Options& options)
    : encoder(add_stack<TransformerEncoder, TransformerEncoderLayer>(*this, "encoder",
                                                                     options.num_encoder_layers, options)),
      decoder(add_stack<TransformerDecoder, TransformerDecoderLayer>(*this, "decoder",
                                                                     options.num_decoder_layers, options)) {
  for (const Tensor& parameter : parameters()) {
    if (parameter.dim() > 1) init::xavier_uniform_(parameter);
  }
}

Tensor Transformer::forward(const Tensor& src, const Tensor& tgt, const ForwardOptions& options) const {
  const Tensor memory = encoder(src, {options.src_mask, options.src_key_padding_mask, options.src_is_causal});
  return decoder(tgt, memory,
                 {options.tgt_mask, options.memory_mask, options.tgt_key_padding_mask,
                  options.memory_key_padding_mask, options.tgt_is_causal, options.memory_is_causal});
}

Tensor Transformer::generate_square_subsequent_mask(std::int64_t size, const TensorOptions& options) {
  checked_size("generate_square_subsequent_mask", "size", size);
  return full({size, size}, -std::numeric_limits<double>::infinity(), options).triu(1);
}

}  // namespace kiln::nn
