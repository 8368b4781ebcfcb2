#include <kiln/recurrent.h>

#include <cmath>

#include "support/testing.h"

namespace kiln::test {
namespace {

using Features = std::vector<double>;

Features affine_by_loop(const Tensor& weight, const Features& x, const Tensor& bias) {
  const Features weights = values_of(weight);
  Features sums = values_of(bias);
  for (std::size_t i = 0; i < weights.size(); ++i) sums[i / x.size()] += weights[i] * x[i % x.size()];
  return sums;
}

/// One step of one sequence. The number of gates tells the kind: 4 for an LSTM, 3 for a GRU, 1 for tanh.
void step_by_loop(const Features& x, Features& hidden, Features& cell, const Tensor* params) {
  const Features a = affine_by_loop(params[0], x, params[2]);
  const Features b = affine_by_loop(params[1], hidden, params[3]);
  const std::size_t size = hidden.size();
  for (std::size_t i = 0; i < size; ++i) {
    const auto sum = [&](int gate) { return a[gate * size + i] + b[gate * size + i]; };
    const auto open = [&](int gate) { return 1 / (1 + std::exp(-sum(gate))); };
    if (a.size() == 4 * size) {
      cell[i] = open(1) * cell[i] + open(0) * std::tanh(sum(2));
      hidden[i] = open(3) * std::tanh(cell[i]);
    } else if (a.size() == 3 * size) {
      hidden[i] =
          open(1) * hidden[i] + (1 - open(1)) * std::tanh(a[2 * size + i] + open(0) * b[2 * size + i]);
    } else {
      hidden[i] = std::tanh(sum(0));
    }
  }
}

/// For a hidden size of 2, and an input of 3 features.
Tensors rnn_parameters(Random& random, std::int64_t gates, std::int64_t layers, std::int64_t ways) {
  Tensors params;
  for (std::int64_t i = 0; i < layers * ways; ++i) {
    for (const Dims& shape :
         {Dims{2 * gates, i < ways ? 3 : 2 * ways}, Dims{2 * gates, 2}, Dims{2 * gates}, Dims{2 * gates}})
      params.push_back(random.dense(shape, float64, {-1, 1}));
  }
  return params;
}

LstmResult run_by_gates(int gates, const Tensor& input, const LstmState& state, const Tensors& params,
                        const RnnOptions& options) {
  if (gates == 4) return lstm(input, state, params, options);
  const RnnResult result = (gates == 3 ? gru : rnn_tanh)(input, state.hidden, params, options);
  return {result.output, result.hidden, {}};
}

void expect_row(const Tensor& actual, const Features& expected) {
  expect_array(actual, {std::ssize(expected), float64, {expected.begin(), expected.end()}},
               Tolerance{0, 1e-12});
}

TEST_CASE("two layers in two directions match a loop over each sequence, whole or packed") {
  Random random(13);
  for (const int gates : {4, 3, 1}) {
    const Tensors params = rnn_parameters(random, gates, 2, 2);
    const LstmState first{random.dense({4, 2, 2}, float64), random.dense({4, 2, 2}, float64)};
    const Tensor input = random.dense({2, 3, 3}, float64);
    const LstmResult whole = run_by_gates(gates, input, first, params,
                                          {.num_layers = 2, .bidirectional = true, .batch_first = true});
    // The second sequence ends after one step.
    const LstmResult packed =
        run_by_gates(gates, stack({input[0][0], input[1][0], input[0][1], input[0][2]}), first, params,
                     {.num_layers = 2, .bidirectional = true, .batch_sizes = {2, 1, 1}});
    const auto check = [&](const LstmResult& result, int sample, const Tensors& outputs) {
      std::vector<Features> rows;
      for (std::size_t t = 0; t < outputs.size(); ++t)
        rows.push_back(values_of(input[sample][static_cast<int>(t)]));
      for (int layer = 0; layer < 2; ++layer) {
        std::vector<Features> next(rows.size());
        for (int i = 2 * layer; i < 2 * layer + 2; ++i) {
          Features hidden = values_of(first.hidden[i][sample]);
          Features cell = values_of(first.cell[i][sample]);
          for (std::size_t count = 0; count < rows.size(); ++count) {
            const std::size_t t = i % 2 == 0 ? count : rows.size() - 1 - count;
            step_by_loop(rows[t], hidden, cell, params.data() + std::ptrdiff_t{4} * i);
            next[t].insert(next[t].end(), hidden.begin(), hidden.end());
          }
          expect_row(result.hidden[i][sample], hidden);
          if (gates == 4) expect_row(result.cell[i][sample], cell);
        }
        rows = next;
      }
      for (std::size_t t = 0; t < rows.size(); ++t) expect_row(outputs[t], rows[t]);
    };
    for (const int sample : {0, 1}) check(whole, sample, whole.output[sample].unbind());
    check(packed, 0, {packed.output[0], packed.output[2], packed.output[3]});
    check(packed, 1, {packed.output[1]});
  }
}

TEST_CASE("the gradients of an LSTM and a GRU match finite differences") {
  Random random(14);
  for (const int gates : {4, 3}) {
    Tensors inputs = rnn_parameters(random, gates, 1, 1);
    for (const Dims& shape : {Dims{2, 1, 3}, Dims{1, 1, 2}}) inputs.push_back(random.dense(shape, float64));
    expect_gradient(
        [&](const Tensors& in) {
          const LstmResult result =
              run_by_gates(gates, in[4], {in[5], in[5]}, {in.begin(), in.begin() + 4}, {});
          return gates == 4 ? cat({result.output, result.cell}) : result.output;
        },
        inputs);
  }
}

TEST_CASE("cells take one step, and a projection narrows an LSTM's hidden state") {
  Random random(15);
  const Tensors p = rnn_parameters(random, 4, 1, 1);
  const Tensor x = random.dense({1, 3}, float64);
  const LstmState state{random.dense({1, 2}, float64), random.dense({1, 2}, float64)};
  Features hidden = values_of(state.hidden);
  Features cell = values_of(state.cell);
  step_by_loop(values_of(x), hidden, cell, p.data());
  expect_row(lstm_cell(x, state, p[0], p[1], p[2], p[3]).hidden[0], hidden);

  const TensorOptions wide{.dtype = float64};
  hidden = {0, 0};
  cell = values_of(state.cell);
  step_by_loop(values_of(x), hidden, cell, p.data());
  const LstmResult projected = lstm(x.unsqueeze(0), {zeros({1, 1, 1}, wide), state.cell.unsqueeze(0)},
                                    {p[0], ones({8, 1}, wide), p[2], p[3], ones({1, 2}, wide)});
  expect_row(projected.output.flatten(), {hidden[0] + hidden[1]});
  expect_values(rnn_relu_cell(tensor({{1.0}, {-3.0}}), ones({2, 1}), ones({1, 1}), ones({1, 1})), {{2}, {0}});

  CHECK_ERROR(gru_cell(x, state.hidden, p[0], p[1]), "gru_cell", "weight_ih", "[6, 3]", "[8, 3]");
  CHECK_ERROR(gru(x.unsqueeze(0), state.hidden, p), "gru", "hidden state", "[1, 1, 2]");
  CHECK_ERROR(gru(x.unsqueeze(0), state.hidden.unsqueeze(0), p, {.has_biases = false}), "gru", "2 parameters",
              "got 4");
  CHECK_ERROR(gru(x, state.hidden, p, {.batch_sizes = {1, 2}}), "gru", "batch_sizes");
}

}  // namespace
}  // namespace kiln::test
