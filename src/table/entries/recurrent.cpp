// Recurrent layers and their cells.

#include "kiln/recurrent.h"

#include "backends/capture_stream.h"
#include "table/entries/families.h"

namespace kiln::table {
namespace {

RnnOptions rnn_options(const Args& a) {
  RnnOptions options{a.flag("has_biases"), a.integer("num_layers"), a.real("dropout"), a.flag("train"),
                     a.flag("bidirectional")};
  if (!a.has("data")) {
    options.batch_first = a.flag("batch_first");
    return options;
  }
  const Value& sizes = a.value("batch_sizes");
  if (sizes.is_tensor())
    backend::refuse_capture(a.name(), "a tensor of batch_sizes is read on the host; give them as numbers");
  const bool is_list = sizes.is_tensor() && sizes.tensor().dim() == 1 && sizes.tensor().dtype() == int64;
  options.batch_sizes = is_list ? sizes.tensor().to_vector<std::int64_t>() : a.integers("batch_sizes");
  if (options.batch_sizes.empty()) a.refuse("batch_sizes", "at least one size");
  return options;
}

const Tensor& sequences(const Args& a) { return a.tensor(a.has("data") ? "data" : "input"); }

LstmState lstm_state(const Args& a) {
  const std::vector<Tensor> states = a.tensors("hx");
  if (states.size() != 2) a.refuse("hx", "a pair of tensors");
  return {states[0], states[1]};
}

Value run_lstm(const Args& a) {
  const LstmResult result = lstm(sequences(a), lstm_state(a), a.tensors("params"), rnn_options(a));
  return std::vector{result.output, result.hidden, result.cell};
}

Value run_rnn(const Args& a, decltype(&gru) layers) {
  const RnnResult result = layers(sequences(a), a.tensor("hx"), a.tensors("params"), rnn_options(a));
  return std::vector{result.output, result.hidden};
}

template <class Step, class State>
State step_cell(const Args& a, Step step, const State& state) {
  return step(a.input(), state, a.tensor("w_ih"), a.tensor("w_hh"), a.optional_tensor("b_ih"),
              a.optional_tensor("b_hh"));
}

Value run_lstm_cell(const Args& a) {
  const LstmState state = step_cell(a, lstm_cell, lstm_state(a));
  return std::vector{state.hidden, state.cell};
}

constexpr Entry recurrent_list[] = {
    {"lstm(input, hx, params, has_biases: bool, num_layers, dropout, train, bidirectional, batch_first)",
     function | aten, [](const Args& a) { return run_lstm(a); },
     "input=float[2,n,4], hx=(float[1,n,3],float[1,n,3]), "
     "params=(float[12,4],float[12,3],float[12],float[12]), has_biases=True, num_layers=1, dropout=0.0, "
     "train=False, bidirectional=False, batch_first=False"},
    {"lstm(data, batch_sizes, hx, params, has_biases: bool, num_layers, dropout, train, bidirectional)",
     function | aten, [](const Args& a) { return run_lstm(a); },
     "data=float[5,4], batch_sizes=(2,2,1), hx=(float[1,2,3],float[1,2,3]), "
     "params=(float[12,4],float[12,3],float[12],float[12]), has_biases=True, num_layers=1, dropout=0.0, "
     "train=False, bidirectional=False"},
    {"lstm_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", function | aten,
     [](const Args& a) { return run_lstm_cell(a); },
     "hx=(float[n,3],float[n,3]), w_ih=float[12,4], w_hh=float[12,3], b_ih=float[12], b_hh=float[12]"},
    {"gru(input, hx, params, has_biases: bool, num_layers, dropout, train, bidirectional, batch_first)",
     function | aten, [](const Args& a) { return run_rnn(a, gru); },
     "input=float[2,n,4], hx=float[1,n,3], params=(float[9,4],float[9,3],float[9],float[9]), "
     "has_biases=True, num_layers=1, dropout=0.0, train=False, bidirectional=False, batch_first=False"},
    {"gru(data, batch_sizes, hx, params, has_biases: bool, num_layers, dropout, train, bidirectional)",
     function | aten, [](const Args& a) { return run_rnn(a, gru); },
     "data=float[5,4], batch_sizes=(2,2,1), hx=float[1,2,3], "
     "params=(float[9,4],float[9,3],float[9],float[9]), has_biases=True, num_layers=1, dropout=0.0, "
     "train=False, bidirectional=False"},
    {"gru_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", function | aten,
     [](const Args& a) { return step_cell(a, gru_cell, a.tensor("hx")); },
     "hx=float[n,3], w_ih=float[9,4], w_hh=float[9,3], b_ih=float[9], b_hh=float[9]"},
    {"rnn_tanh(input, hx, params, has_biases: bool, num_layers, dropout, train, bidirectional, batch_first)",
     function | aten, [](const Args& a) { return run_rnn(a, rnn_tanh); },
     "input=float[2,n,4], hx=float[1,n,3], params=(float[3,4],float[3,3],float[3],float[3]), "
     "has_biases=True, num_layers=1, dropout=0.0, train=False, bidirectional=False, batch_first=False"},
    {"rnn_tanh(data, batch_sizes, hx, params, has_biases: bool, num_layers, dropout, train, bidirectional)",
     function | aten, [](const Args& a) { return run_rnn(a, rnn_tanh); },
     "data=float[5,4], batch_sizes=(2,2,1), hx=float[1,2,3], "
     "params=(float[3,4],float[3,3],float[3],float[3]), has_biases=True, num_layers=1, dropout=0.0, "
     "train=False, bidirectional=False"},
    {"rnn_tanh_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", function | aten,
     [](const Args& a) { return step_cell(a, rnn_tanh_cell, a.tensor("hx")); },
     "hx=float[n,3], w_ih=float[3,4], w_hh=float[3,3], b_ih=float[3], b_hh=float[3]"},
    {"rnn_relu(input, hx, params, has_biases: bool, num_layers, dropout, train, bidirectional, batch_first)",
     function | aten, [](const Args& a) { return run_rnn(a, rnn_relu); },
     "input=float[2,n,4], hx=float[1,n,3], params=(float[3,4],float[3,3],float[3],float[3]), "
     "has_biases=True, num_layers=1, dropout=0.0, train=False, bidirectional=False, batch_first=False"},
    {"rnn_relu(data, batch_sizes, hx, params, has_biases: bool, num_layers, dropout, train, bidirectional)",
     function | aten, [](const Args& a) { return run_rnn(a, rnn_relu); },
     "data=float[5,4], batch_sizes=(2,2,1), hx=float[1,2,3], "
     "params=(float[3,4],float[3,3],float[3],float[3]), has_biases=True, num_layers=1, dropout=0.0, "
     "train=False, bidirectional=False"},
    {"rnn_relu_cell(input, hx, w_ih, w_hh, b_ih=None, b_hh=None)", function | aten,
     [](const Args& a) { return step_cell(a, rnn_relu_cell, a.tensor("hx")); },
     "hx=float[n,3], w_ih=float[3,4], w_hh=float[3,3], b_ih=float[3], b_hh=float[3]"},
};

}  // namespace

std::span<const Entry> recurrent_entries() { return recurrent_list; }

}  // namespace kiln::table
