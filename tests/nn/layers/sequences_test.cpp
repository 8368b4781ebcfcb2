// Attention, transformer and recurrent layers. The lists of parameters are PyTorch 2.13's.

#include <kiln/nn.h>

#include <cmath>
#include <limits>

#include "nn/layers/described.h"

namespace kiln::test {
namespace {

constexpr Tolerance layer_tolerance{1e-4, 1e-4};
constexpr double masked_score = -std::numeric_limits<double>::infinity();

/// Biases start as zeros, which would hide their misuse.
void scramble(nn::Module& module) {
  for (const Tensor& parameter : module.parameters()) nn::init::uniform_(parameter, -0.5, 0.5);
}

/// One sample, head by head. `added` is [heads, L, S].
nn::MultiheadAttention::Result attend_by_head(const nn::MultiheadAttention& layer, const Tensor& query,
                                              const Tensor& key, const Tensor& value, Tensor added) {
  const std::vector<Tensor> weights =
      layer.in_proj_weight.defined()
          ? layer.in_proj_weight.chunk(3)
          : std::vector{layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight};
  const std::vector<Tensor> biases = layer.in_proj_bias.chunk(3);
  const Tensor q = linear(query, weights[0], biases[0]);
  Tensor k = linear(key, weights[1], biases[1]);
  Tensor v = linear(value, weights[2], biases[2]);
  if (layer.bias_k.defined()) {
    k = cat({k, layer.bias_k[0], zeros_like(layer.bias_k[0])});
    v = cat({v, layer.bias_v[0], zeros_like(layer.bias_v[0])});
    added = pad(added, {0, 2});
  }
  std::vector<Tensor> shares;
  std::vector<Tensor> outputs;
  for (int head = 0; head < 2; ++head) {
    const auto own = [head](const Tensor& all) { return all.narrow(1, 4 * head, 4); };
    shares.push_back((own(q).mm(own(k).t()) / 2 + added[head]).softmax(1));
    outputs.push_back(shares.back().mm(own(v)));
  }
  return {layer.out_proj(cat(outputs, 1)), stack(shares)};
}

TEST_CASE("MultiheadAttention is attention by head, under every mask, fused or not") {
  manual_seed(1);
  const Tensor x = Random(1).dense({3, 4, 8});
  const Tensor other = Random(2).dense({3, 4, 8});
  const Tensor bias = Random(3).dense({6, 4, 4});
  const Tensor padding =
      tensor({{false, false, false, true}, {false, true, false, false}, {false, false, true, true}});
  const Tensor triangle = nn::Transformer::generate_square_subsequent_mask(4);
  for (const bool is_plain : {true, false}) {
    nn::MultiheadAttention layer(8, 2,
                                 {.add_bias_kv = !is_plain,
                                  .add_zero_attn = !is_plain,
                                  .vdim = is_plain ? 8 : 5,
                                  .batch_first = is_plain});
    scramble(layer);
    const auto arranged = [&](const Tensor& batch) { return is_plain ? batch : batch.transpose(0, 1); };
    // One product, two and three.
    for (const auto& [key, whole_value] : {std::pair{x, x}, std::pair{other, other}, std::pair{other, x}}) {
      const Tensor value = is_plain ? whole_value : whole_value.narrow(2, 0, 5);
      const Tensor added = (bias.slice(0, 2, 4) + triangle).masked_fill(padding[1], masked_score);
      const auto expected = attend_by_head(layer, x[1], key[1], value[1], added);
      for (const bool need_weights : {true, false}) {
        const auto [output, weights] =
            layer(arranged(x), arranged(key), arranged(value), {padding, need_weights, bias, false, true});
        expect_close(arranged(output)[1], expected.output, layer_tolerance);
        REQUIRE(weights.defined() == need_weights);
        if (need_weights) expect_close(weights[1], expected.weights, layer_tolerance);
      }
      const auto single = layer(x[0], key[0], value[0], {.attn_mask = triangle.ne(0)});
      const auto causal = attend_by_head(layer, x[0], key[0], value[0], triangle.expand({2, 4, 4}));
      expect_close(single.output, causal.output, layer_tolerance);
      expect_close(single.weights, causal.weights.mean(0), layer_tolerance);
    }
  }
}

TEST_CASE("MultiheadAttention has PyTorch's parameters, and refuses what does not fit") {
  const nn::MultiheadAttention layer(8, 2);
  CHECK(described_state(layer) ==
        "in_proj_weight[24, 8] in_proj_bias[24] out_proj.weight[8, 8] out_proj.bias[8]");
  expect_equal(layer.out_proj.bias, zeros({8}));
  CHECK(described_state(nn::MultiheadAttention(4, 2, {.bias = false, .add_bias_kv = true, .kdim = 3})) ==
        "q_proj_weight[4, 4] k_proj_weight[4, 3] v_proj_weight[4, 4] bias_k[1, 1, 4] bias_v[1, 1, 4] "
        "out_proj.weight[4, 4]");

  const Tensor x = ones({4, 3, 8});
  CHECK_ERROR(nn::MultiheadAttention(8, 3), "MultiheadAttention", "8 and 3");
  CHECK_ERROR(layer(x, x.slice(1, 0, 1), x.slice(1, 0, 1)), "[L, N, 8]", "[4, 1, 8]");
  CHECK_ERROR(layer(x, x, x, {.attn_mask = ones({3, 4, 4})}), "attn_mask", "[4, 4] or [6, 4, 4]");
  CHECK_ERROR(layer(x, x, x, {.key_padding_mask = ones({4, 3})}), "key_padding_mask", "[3, 4]");
  CHECK_ERROR(layer(x, x, x, {.attn_mask = ones({4, 4}, {.dtype = int64})}), "attn_mask", "int64");
}

TEST_CASE("transformer layers put their norms before or after each block") {
  manual_seed(2);
  const Tensor x = Random(1).dense({4, 3, 8});
  const Tensor memory = Random(2).dense({5, 3, 8});
  nn::TransformerEncoderLayer after(8, 2, {.dim_feedforward = 6, .activation = "gelu"});
  scramble(after.eval());
  Tensor y = after.norm1(x + after.self_attn(x, x, x, {.is_causal = true}).output);
  y = after.norm2(y + after.linear2(gelu(after.linear1(y))));
  expect_close(after(x, {.is_causal = true}), y, layer_tolerance);
  CHECK_FALSE(after(x).equal(static_cast<nn::Layer&>(after.train())(x)));

  nn::TransformerDecoderLayer before(
      8, 2, {.dim_feedforward = 6, .dropout = 0, .activation = nn::functional::tanh, .norm_first = true});
  scramble(before);
  const Tensor mask = Random(3).dense({4, 5});
  const Tensor normed = before.norm1(x);
  y = x + before.self_attn(normed, normed, normed, {.is_causal = true}).output;
  y = y + before.multihead_attn(before.norm2(y), memory, memory, {.attn_mask = mask}).output;
  y = y + before.linear2(before.linear1(before.norm3(y)).tanh());
  expect_close(before(x, memory, {.memory_mask = mask, .tgt_is_causal = true}), y, layer_tolerance);
  CHECK_ERROR(nn::TransformerEncoderLayer(8, 2, {.activation = "swish"}), "activation", "swish");
}

TEST_CASE("an encoder's layers start as separate copies of the given one") {
  nn::TransformerEncoderLayer layer(2, 1, {.dim_feedforward = 3, .bias = false});
  layer.norm2.weight = layer.norm1.weight;
  layer.linear1.weight.requires_grad_(false);
  const nn::TransformerEncoder encoder(static_cast<nn::TransformerEncoderLayer&>(layer.eval()), 2,
                                       nn::RMSNorm(2));
  for (const nn::TransformerEncoderLayer& copy : encoder.layers) {
    expect_equal(copy.self_attn.in_proj_weight, layer.self_attn.in_proj_weight);
    CHECK_FALSE(copy.linear2.weight.is_alias_of(layer.linear2.weight));
    CHECK(copy.norm2.weight.is_same(copy.norm1.weight));
    CHECK((copy.linear2.weight.requires_grad() && !copy.linear1.weight.requires_grad() &&
           !copy.dropout1.is_training()));
  }
  CHECK(described_state(encoder).ends_with(
      "layers.0.norm1.weight[2] layers.1.self_attn.in_proj_weight[6, 2] "
      "layers.1.self_attn.out_proj.weight[2, 2] "
      "layers.1.linear1.weight[3, 2] layers.1.linear2.weight[2, 3] layers.1.norm1.weight[2] norm.weight[2]"));
  layer.register_parameter("gate", ones({1}));
  CHECK_ERROR(nn::TransformerEncoder(layer, 2), "TransformerEncoder", "added members");
}

TEST_CASE("a Transformer hands each mask to its attention") {
  manual_seed(3);
  const nn::Transformer net({.d_model = 8,
                             .nhead = 2,
                             .num_encoder_layers = 2,
                             .num_decoder_layers = 1,
                             .dim_feedforward = 6,
                             .dropout = 0});
  CHECK_FALSE(net.encoder.layers[0].linear1.weight.equal(net.encoder.layers[1].linear1.weight));
  const Tensor src = Random(1).dense({5, 3, 8});
  const Tensor tgt = Random(2).dense({4, 3, 8});
  const Tensor mask = Random(3).dense({5, 5});
  const Tensor padding = Random(4).dense({3, 5});
  const Tensor memory =
      (*net.encoder.norm)(net.encoder.layers[1](net.encoder.layers[0](src, {mask}), {mask}));
  const Tensor expected = (*net.decoder.norm)(
      net.decoder.layers[0](tgt, memory, {.memory_key_padding_mask = padding, .tgt_is_causal = true}));
  expect_equal(net(src, tgt, {.src_mask = mask, .memory_key_padding_mask = padding, .tgt_is_causal = true}),
               expected);
}

TEST_CASE("recurrent layers have PyTorch's parameters, and step as their cells do") {
  manual_seed(4);
  const nn::LSTM wide(
      3, 4, {.num_layers = 2, .bias = false, .dropout = 0.5, .bidirectional = true, .proj_size = 2});
  CHECK(to_string(wide) ==
        "LSTM(3, 4, proj_size=2, num_layers=2, bias=False, dropout=0.5, bidirectional=True)");
  CHECK(described_state(wide).starts_with(
      "weight_ih_l0[16, 3] weight_hh_l0[16, 2] weight_hr_l0[2, 4] weight_ih_l0_reverse[16, 3] "
      "weight_hh_l0_reverse[16, 2] weight_hr_l0_reverse[2, 4] weight_ih_l1[16, 4]"));
  const Tensor x = Random(1).dense({2, 5, 3});
  const LstmResult single = wide(x[0]);
  expect_shape(single.output, {5, 4});
  expect_shape(single.hidden, {4, 2});
  expect_shape(single.cell, {4, 4});

  const auto share = [](const nn::RNNBase& layer, const nn::RNNCellBase& cell) {
    for (const auto& [name, parameter] : cell.named_parameters())
      layer.get_parameter(name + "_l0") = parameter;
  };
  const nn::LSTM lstm(3, 4, {.batch_first = true});
  const nn::GRU gru(3, 4, {.batch_first = true});
  const nn::RNN rnn(3, 4, {.nonlinearity = "relu"});
  const nn::LSTMCell lstm_step(3, 4);
  const nn::GRUCell gru_step(3, 4);
  const nn::RNNCell rnn_step(3, 4, {.nonlinearity = "relu"});
  share(lstm, lstm_step);
  share(gru, gru_step);
  share(rnn, rnn_step);
  const Tensor start = Random(2).dense({1, 2, 4});
  LstmState pair;
  Tensor gated = start[0];
  Tensor plain = start[0][1];
  for (const Tensor& step : x.unbind(1)) {
    pair = lstm_step(step, pair);
    gated = gru_step(step, gated);
    plain = rnn_step(step[1], plain);
  }
  expect_close(lstm(x).cell[0], pair.cell, layer_tolerance);
  expect_close(gru(x, start).output.select(1, -1), gated, layer_tolerance);
  expect_close(rnn(x[1], start.select(1, 1)).hidden[0], plain, layer_tolerance);
  expect_equal(rnn_step(x[0]), rnn_relu_cell(x[0], zeros({5, 4}), rnn_step.weight_ih, rnn_step.weight_hh,
                                             rnn_step.bias_ih, rnn_step.bias_hh));

  CHECK_ERROR(gru(x, start[0]), "GRU", "hidden state", "[1, 2, 4]", "got [2, 4]");
  CHECK_ERROR(lstm(x.transpose(1, 2)), "LSTM", "[N, T, 3]");
  CHECK_ERROR(lstm_step(x), "LSTMCell", "[N, 3]");
  CHECK_ERROR(nn::GRU(3, 4, {.proj_size = 2}), "GRU", "proj_size");
  CHECK_ERROR(nn::RNN(3, 4, {.nonlinearity = "gelu"}), "RNN", "gelu");
  CHECK_ERROR(rnn.get_parameter("weight"), "RNN", "'weight'");
}

}  // namespace
}  // namespace kiln::test
