#pragma once

// Recurrent layers and their cells. A state that is left out is zeros. N may be left out of the input and the
// state together.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/module.h"
#include "kiln/recurrent.h"

namespace kiln::nn {
namespace detail {

enum class Recurrence : std::uint8_t { lstm, gru, tanh, relu };

/// `nonlinearity` is "tanh" or "relu".
KILN_API Recurrence plain_recurrence(const char* layer, std::string_view nonlinearity);

}  // namespace detail

/// An input is [T, N, input_size], or [N, T, input_size] with `batch_first`. A state is always [num_layers *
/// directions, N, hidden_size].
class KILN_API RNNBase : public Module {
 public:
  struct Options {
    std::int64_t num_layers = 1;
    bool bias = true;
    bool batch_first = false;
    /// Between layers, in training.
    double dropout = 0;
    bool bidirectional = false;
    /// For an LSTM alone: if positive, the hidden state and the output are projected down to this size.
    std::int64_t proj_size = 0;
  };

  /// By PyTorch's name, such as "weight_ih_l0" or "bias_hh_l1_reverse". Assigning to the result replaces it.
  Tensor& get_parameter(std::string_view name) const;
  std::int64_t input_size() const { return input_size_; }
  std::int64_t hidden_size() const { return hidden_size_; }
  const Options& options() const { return options_; }
  std::string extra_repr() const override;

 protected:
  RNNBase(detail::Recurrence kind, std::int64_t input_size, std::int64_t hidden_size, const Options& options);

  LstmResult run(const Tensor& input, const LstmState& hx) const;
  RnnResult run(const Tensor& input, const Tensor& hx) const;

 private:
  detail::Recurrence kind_;
  std::int64_t input_size_;
  std::int64_t hidden_size_;
  Options options_;
  std::vector<Tensor*> weights_;
};

class KILN_API LSTM : public RNNBase {
 public:
  LSTM(std::int64_t input_size, std::int64_t hidden_size, const Options& options = {})
      : RNNBase(detail::Recurrence::lstm, input_size, hidden_size, options) {}

  LstmResult forward(const Tensor& input, const LstmState& hx = {}) const { return run(input, hx); }
  LstmResult operator()(const Tensor& input, const LstmState& hx = {}) const { return run(input, hx); }
};

class KILN_API GRU : public RNNBase {
 public:
  GRU(std::int64_t input_size, std::int64_t hidden_size, const Options& options = {})
      : RNNBase(detail::Recurrence::gru, input_size, hidden_size, options) {}

  RnnResult forward(const Tensor& input, const Tensor& hx = {}) const { return run(input, hx); }
  RnnResult operator()(const Tensor& input, const Tensor& hx = {}) const { return run(input, hx); }
};

class KILN_API RNN : public RNNBase {
 public:
  struct Options {
    std::int64_t num_layers = 1;
    /// "tanh" or "relu".
    std::string_view nonlinearity = "tanh";
    bool bias = true;
    bool batch_first = false;
    double dropout = 0;
    bool bidirectional = false;
  };

  RNN(std::int64_t input_size, std::int64_t hidden_size) : RNN(input_size, hidden_size, {}) {}
  RNN(std::int64_t input_size, std::int64_t hidden_size, const Options& options)
      : RNNBase(
            detail::plain_recurrence("RNN", options.nonlinearity), input_size, hidden_size,
            {options.num_layers, options.bias, options.batch_first, options.dropout, options.bidirectional}) {
  }

  RnnResult forward(const Tensor& input, const Tensor& hx = {}) const { return run(input, hx); }
  RnnResult operator()(const Tensor& input, const Tensor& hx = {}) const { return run(input, hx); }
};

/// One step: an input is [N, input_size], and a state is [N, hidden_size].
class KILN_API RNNCellBase : public Module {
 public:
  struct Options {
    bool bias = true;
  };

  std::string extra_repr() const override;

  Tensor& weight_ih;
  Tensor& weight_hh;
  Tensor& bias_ih;
  Tensor& bias_hh;

 protected:
  RNNCellBase(detail::Recurrence kind, std::int64_t input_size, std::int64_t hidden_size, bool bias);

  LstmState step(const Tensor& input, const LstmState& hx) const;

 private:
  detail::Recurrence kind_;
};

class KILN_API LSTMCell : public RNNCellBase {
 public:
  LSTMCell(std::int64_t input_size, std::int64_t hidden_size, const Options& options = {})
      : RNNCellBase(detail::Recurrence::lstm, input_size, hidden_size, options.bias) {}

  LstmState forward(const Tensor& input, const LstmState& hx = {}) const { return step(input, hx); }
  LstmState operator()(const Tensor& input, const LstmState& hx = {}) const { return step(input, hx); }
};

class KILN_API GRUCell : public RNNCellBase {
 public:
  GRUCell(std::int64_t input_size, std::int64_t hidden_size, const Options& options = {})
      : RNNCellBase(detail::Recurrence::gru, input_size, hidden_size, options.bias) {}

  Tensor forward(const Tensor& input, const Tensor& hx = {}) const { return step(input, {hx, {}}).hidden; }
  Tensor operator()(const Tensor& input, const Tensor& hx = {}) const { return forward(input, hx); }
};

class KILN_API RNNCell : public RNNCellBase {
 public:
  struct Options {
    bool bias = true;
    /// "tanh" or "relu".
    std::string_view nonlinearity = "tanh";
  };

  RNNCell(std::int64_t input_size, std::int64_t hidden_size) : RNNCell(input_size, hidden_size, {}) {}
  RNNCell(std::int64_t input_size, std::int64_t hidden_size, const Options& options)
      : RNNCellBase(detail::plain_recurrence("RNNCell", options.nonlinearity), input_size, hidden_size,
                    options.bias) {}

  Tensor forward(const Tensor& input, const Tensor& hx = {}) const { return step(input, {hx, {}}).hidden; }
  Tensor operator()(const Tensor& input, const Tensor& hx = {}) const { return forward(input, hx); }
};

}  // namespace kiln::nn
