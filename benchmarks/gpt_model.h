#pragma once

// A small GPT and its training step. gpt_peer.py has the same in PyTorch, with the same names for its
// weights.

#include <kiln/kiln.h>
#include <kiln/nn.h>

#include <cstdint>

namespace benchmark::gpt {

namespace nn = kiln::nn;
using kiln::Tensor;

inline constexpr std::int64_t layers = 4;
inline constexpr std::int64_t width = 128;
inline constexpr std::int64_t heads = 4;
inline constexpr std::int64_t context = 64;
inline constexpr std::int64_t batch = 16;
/// A token is a byte.
inline constexpr std::int64_t vocabulary = 256;

struct Block : nn::Layer {
  nn::LayerNorm& attention_norm = register_module("attention_norm", nn::LayerNorm({width}));
  nn::Linear& attention_in = register_module("attention_in", nn::Linear(width, 3 * width));
  nn::Linear& attention_out = register_module("attention_out", nn::Linear(width, width));
  nn::LayerNorm& mlp_norm = register_module("mlp_norm", nn::LayerNorm({width}));
  nn::Linear& mlp_in = register_module("mlp_in", nn::Linear(width, 4 * width));
  nn::Linear& mlp_out = register_module("mlp_out", nn::Linear(4 * width, width));

  Tensor attend(const Tensor& x) const {
    auto parts = attention_in(x).split(width, 2);
    for (Tensor& part : parts) part = part.view({x.size(0), x.size(1), heads, width / heads}).transpose(1, 2);
    const Tensor mixed =
        nn::functional::scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    return attention_out(mixed.transpose(1, 2).reshape(x.shape()));
  }

  Tensor forward(const Tensor& input) const override {
    const Tensor x = input + attend(attention_norm(input));
    return x + mlp_out(nn::functional::gelu(mlp_in(mlp_norm(x))));
  }
};

struct Model : nn::Layer {
  nn::Embedding& tokens = register_module("tokens", nn::Embedding(vocabulary, width));
  nn::Embedding& positions = register_module("positions", nn::Embedding(context, width));
  nn::Sequential& blocks = register_module("blocks", nn::Sequential());
  nn::LayerNorm& norm = register_module("norm", nn::LayerNorm({width}));
  nn::Linear& head = register_module("head", nn::Linear(width, vocabulary));

  Model() {
    for (std::int64_t layer = 0; layer < layers; ++layer) blocks.append(Block());
  }

  Tensor forward(const Tensor& ids) const override {
    return head(norm(blocks(tokens(ids) + positions(kiln::arange(ids.size(1))))));
  }
};

/// On the default device.
struct Trainer {
  Model model;
  kiln::optim::AdamW optimizer{model.parameters(), {.lr = 1e-3}};
  /// Fixed tensors, so that a graph sees each batch.
  Tensor inputs = kiln::zeros({batch, context}, {.dtype = kiln::int64});
  Tensor targets = kiln::zeros({batch, context}, {.dtype = kiln::int64});
  Tensor loss;

  /// Takes `batch` rows of `context + 1` tokens.
  void feed(const Tensor& text) const {
    inputs.copy_(text.narrow(1, 0, context));
    targets.copy_(text.narrow(1, 1, context));
  }

  void step() {
    loss = kiln::cross_entropy(model(inputs).view({-1, vocabulary}), targets.view({-1}));
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
  }
};

}  // namespace benchmark::gpt
