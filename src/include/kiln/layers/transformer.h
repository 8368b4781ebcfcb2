#pragma once

// The transformer of "Attention Is All You Need", and its parts. Shapes and masks are MultiheadAttention's.

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "kiln/layers/attention.h"
#include "kiln/layers/containers.h"
#include "kiln/layers/dropout.h"
#include "kiln/layers/linear.h"
#include "kiln/layers/normalization.h"

namespace kiln::nn {

/// "relu", "gelu", or any function from a tensor to a tensor.
class KILN_API TransformerActivation {
 public:
  TransformerActivation(std::string_view name);
  TransformerActivation(const char* name) : TransformerActivation(std::string_view(name)) {}
  template <std::invocable<const Tensor&> Function>
  TransformerActivation(Function function) : function_(std::move(function)) {}

  Tensor operator()(const Tensor& input) const { return function_(input); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

struct TransformerLayerOptions {
  std::int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  TransformerActivation activation = "relu";
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Normalises each block's input, instead of the sum after it.
  bool norm_first = false;
  bool bias = true;
};

class KILN_API TransformerEncoderLayer : public Layer {
 public:
  using Options = TransformerLayerOptions;

  struct ForwardOptions {
    Tensor src_mask{};
    Tensor src_key_padding_mask{};
    bool is_causal = false;
  };

  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead, const Options& options = {});

  Tensor forward(const Tensor& src) const override;
  Tensor forward(const Tensor& src, const ForwardOptions& options) const;
  Tensor operator()(const Tensor& src, const ForwardOptions& options) const { return forward(src, options); }
  using Layer::operator();
  const Options& options() const { return options_; }

  MultiheadAttention& self_attn;
  Linear& linear1;
  Dropout& dropout;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;
  Dropout& dropout1;
  Dropout& dropout2;

 private:
  Options options_;
};

struct TransformerDecoderMasks {
  Tensor tgt_mask{};
  Tensor memory_mask{};
  Tensor tgt_key_padding_mask{};
  Tensor memory_key_padding_mask{};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

class KILN_API TransformerDecoderLayer : public Module {
 public:
  using Options = TransformerLayerOptions;
  using ForwardOptions = TransformerDecoderMasks;

  TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead, const Options& options = {});

  Tensor forward(const Tensor& tgt, const Tensor& memory, const ForwardOptions& options = {}) const;
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const ForwardOptions& options = {}) const {
    return forward(tgt, memory, options);
  }
  const Options& options() const { return options_; }

  MultiheadAttention& self_attn;
  MultiheadAttention& multihead_attn;
  Linear& linear1;
  Dropout& dropout;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;
  LayerNorm& norm3;
  Dropout& dropout1;
  Dropout& dropout2;
  Dropout& dropout3;

 private:
  Options options_;
};

/// `num_layers` copies of a layer, which start with its values, and then `norm` if there is one.
class KILN_API TransformerEncoder : public Layer {
 public:
  struct ForwardOptions {
    Tensor mask{};
    Tensor src_key_padding_mask{};
    bool is_causal = false;
  };

  TransformerEncoder(const TransformerEncoderLayer& encoder_layer, std::int64_t num_layers,
                     std::unique_ptr<Layer> last_norm = {});
  template <std::derived_from<Layer> Norm>
  TransformerEncoder(const TransformerEncoderLayer& encoder_layer, std::int64_t num_layers, Norm last_norm)
      : TransformerEncoder(encoder_layer, num_layers, std::make_unique<Norm>(std::move(last_norm))) {}

  Tensor forward(const Tensor& src) const override;
  Tensor forward(const Tensor& src, const ForwardOptions& options) const;
  Tensor operator()(const Tensor& src, const ForwardOptions& options) const { return forward(src, options); }
  using Layer::operator();

  ModuleList<TransformerEncoderLayer>& layers;
  /// Null if there is none.
  Layer* const norm;
};

/// The same of decoder layers.
class KILN_API TransformerDecoder : public Module {
 public:
  using ForwardOptions = TransformerDecoderMasks;

  TransformerDecoder(const TransformerDecoderLayer& decoder_layer, std::int64_t num_layers,
                     std::unique_ptr<Layer> last_norm = {});
  template <std::derived_from<Layer> Norm>
  TransformerDecoder(const TransformerDecoderLayer& decoder_layer, std::int64_t num_layers, Norm last_norm)
      : TransformerDecoder(decoder_layer, num_layers, std::make_unique<Norm>(std::move(last_norm))) {}

  Tensor forward(const Tensor& tgt, const Tensor& memory, const ForwardOptions& options = {}) const;
  Tensor operator()(const Tensor& tgt, const Tensor& memory, const ForwardOptions& options = {}) const {
    return forward(tgt, memory, options);
  }

  ModuleList<TransformerDecoderLayer>& layers;
  Layer* const norm;
};

/// An encoder and a decoder, each ending with a LayerNorm. Every matrix starts from `xavier_uniform_`.
class KILN_API Transformer : public Module {
 public:
  struct Options {
    std::int64_t d_model = 512;
    std::int64_t nhead = 8;
    std::int64_t num_encoder_layers = 6;
    std::int64_t num_decoder_layers = 6;
    std::int64_t dim_feedforward = 2048;
    double dropout = 0.1;
    TransformerActivation activation = "relu";
    double layer_norm_eps = 1e-5;
    bool batch_first = false;
    bool norm_first = false;
    bool bias = true;
  };

  struct ForwardOptions {
    Tensor src_mask{};
    Tensor tgt_mask{};
    Tensor memory_mask{};
    Tensor src_key_padding_mask{};
    Tensor tgt_key_padding_mask{};
    Tensor memory_key_padding_mask{};
    bool src_is_causal = false;
    bool tgt_is_causal = false;
    bool memory_is_causal = false;
  };

  Transformer() : Transformer(Options{}) {}
  explicit Transformer(const Options& options);

  Tensor forward(const Tensor& src, const Tensor& tgt) const { return forward(src, tgt, {}); }
  Tensor forward(const Tensor& src, const Tensor& tgt, const ForwardOptions& options) const;
  Tensor operator()(const Tensor& src, const Tensor& tgt) const { return forward(src, tgt); }
  Tensor operator()(const Tensor& src, const Tensor& tgt, const ForwardOptions& options) const {
    return forward(src, tgt, options);
  }

  /// A square with `-inf` above the diagonal and zeros elsewhere.
  static Tensor generate_square_subsequent_mask(std::int64_t size, const TensorOptions& options = {});

  TransformerEncoder& encoder;
  TransformerDecoder& decoder;
};

}  // namespace kiln::nn
