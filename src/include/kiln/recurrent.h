#pragma once

// Recurrent layers and their cells: the functions under `torch.nn.LSTM`, `GRU` and `RNN`.

#include <cstdint>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

struct RnnOptions {
  bool has_biases = true;
  std::int64_t num_layers = 1;
  /// Applied between layers when `train` is set.
  double dropout = 0;
  bool train = false;
  bool bidirectional = false;
  /// The input and the output are [N, T, ...] instead of [T, N, ...].
  bool batch_first = false;
  /// For packed sequences, how many are still running at each step. The input and the output then hold the
  /// rows of one step after another.
  std::vector<std::int64_t> batch_sizes{};
};

struct LstmState {
  Tensor hidden;
  Tensor cell;
};

struct RnnResult {
  Tensor output;
  /// After the last step.
  Tensor hidden;
};

struct LstmResult {
  Tensor output;
  Tensor hidden;
  Tensor cell;
};

// `input` is [T, N, I], and a state is [layers * directions, N, H]. For each layer and direction in turn,
// `params` has `weight_ih`, `weight_hh` and, with `has_biases`, `bias_ih` and `bias_hh`. An LSTM whose hidden
// state is narrower than its cell state then has `weight_hr`. That is the order of the parameters of
// PyTorch's modules.
KILN_API LstmResult lstm(const Tensor& input, const LstmState& hx, TensorList params,
                         const RnnOptions& options = {});
KILN_API RnnResult gru(const Tensor& input, const Tensor& hx, TensorList params,
                       const RnnOptions& options = {});
KILN_API RnnResult rnn_tanh(const Tensor& input, const Tensor& hx, TensorList params,
                            const RnnOptions& options = {});
KILN_API RnnResult rnn_relu(const Tensor& input, const Tensor& hx, TensorList params,
                            const RnnOptions& options = {});

// One step: `input` is [N, I], and a state is [N, H].
KILN_API LstmState lstm_cell(const Tensor& input, const LstmState& hx, const Tensor& w_ih, const Tensor& w_hh,
                             const Tensor& b_ih = {}, const Tensor& b_hh = {});
KILN_API Tensor gru_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                         const Tensor& b_ih = {}, const Tensor& b_hh = {});
KILN_API Tensor rnn_tanh_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                              const Tensor& b_ih = {}, const Tensor& b_hh = {});
KILN_API Tensor rnn_relu_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                              const Tensor& b_ih = {}, const Tensor& b_hh = {});

}  // namespace kiln
