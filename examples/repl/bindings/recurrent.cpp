// `nn.LSTM`, `nn.GRU`, `nn.RNN` and their cells.

#include <algorithm>

#include "kiln/creation.h"
#include "kiln/layers.h"
#include "kiln/shapes.h"
#include "module_object.h"

namespace kiln::repl {
namespace {

template <class Layer>
std::shared_ptr<nn::Module> sized(const Invocation& a, const typename Layer::Options& options) {
  return std::make_shared<Layer>(a.integer("input_size"), a.integer("hidden_size"), options);
}

template <class Layer>
std::shared_ptr<nn::Module> gated(const Invocation& a) {
  return sized<Layer>(a, {a.integer("num_layers"), a.flag("bias"), a.flag("batch_first"), a.real("dropout"),
                          a.flag("bidirectional"), a.has("proj_size") ? a.integer("proj_size") : 0});
}

std::shared_ptr<nn::Module> plain(const Invocation& a) {
  return sized<nn::RNN>(a, {a.integer("num_layers"), a.text("nonlinearity"), a.flag("bias"),
                            a.flag("batch_first"), a.real("dropout"), a.flag("bidirectional")});
}

LstmState lstm_state(const Invocation& a) {
  if (!a.has("hx")) return {};
  if (!a.value("hx").is_sequence() || a.value("hx").items().size() != 2)
    a.refuse("hx", "a pair of tensors, (h, c)");
  const std::vector<Tensor> pair = a.tensors("hx");
  return {pair[0], pair[1]};
}

Value run_lstm(const Invocation& a) {
  const LstmResult result = native_argument<nn::LSTM>(a)(a.input(), lstm_state(a));
  return Value::sequence(Type::tuple, {Value(result.output), Value(std::vector{result.hidden, result.cell})});
}

Value run_lstm_cell(const Invocation& a) {
  const LstmState state = native_argument<nn::LSTMCell>(a)(a.input(), lstm_state(a));
  return std::vector{state.hidden, state.cell};
}

template <class Layer>
Value run_layer(const Invocation& a) {
  const RnnResult result = native_argument<Layer>(a)(a.input(), a.optional_tensor("hx"));
  return std::vector{result.output, result.hidden};
}

template <class Cell>
Value run_cell(const Invocation& a) {
  return native_argument<Cell>(a)(a.input(), a.optional_tensor("hx"));
}

Value padded(const Invocation& a) {
  std::vector<Tensor> sequences = a.tensors("sequences");
  if (sequences.empty()) a.refuse("sequences", "at least one tensor");
  std::int64_t longest = 0;
  for (const Tensor& sequence : sequences) longest = std::max(longest, sequence.size(0));
  for (Tensor& sequence : sequences) {
    Dims shape = sequence.shape();
    shape[0] = longest - shape[0];
    sequence = cat({sequence, full(shape, a.scalar("padding_value"), {sequence.dtype(), sequence.device()})});
  }
  return stack(sequences, a.flag("batch_first") ? 0 : 1);
}

const Family recurrent([] {
  const std::string options = "bias=True, batch_first=False, dropout=0.0, bidirectional=False";
  const std::string place = "device=None, dtype=None)";
  add_layer("LSTM(input_size, hidden_size, num_layers=1, " + options + ", proj_size=0, " + place,
            gated<nn::LSTM>);
  add_layer("GRU(input_size, hidden_size, num_layers=1, " + options + ", *, " + place, gated<nn::GRU>);
  add_layer("RNN(input_size, hidden_size, num_layers=1, nonlinearity='tanh', " + options + ", *, " + place,
            plain);
  add_layer("LSTMCell(input_size, hidden_size, bias=True, " + place,
            [](const Invocation& a) { return sized<nn::LSTMCell>(a, {a.flag("bias")}); });
  add_layer("GRUCell(input_size, hidden_size, bias=True, " + place,
            [](const Invocation& a) { return sized<nn::GRUCell>(a, {a.flag("bias")}); });
  add_layer("RNNCell(input_size, hidden_size, bias=True, nonlinearity='tanh', " + place,
            [](const Invocation& a) {
              return sized<nn::RNNCell>(a, {a.flag("bias"), a.text("nonlinearity")});
            });

  const std::string forward = ".forward(self, input, hx=None)";
  add_binding("LSTM" + forward, global, run_lstm);
  add_binding("GRU" + forward, global, run_layer<nn::GRU>);
  add_binding("RNN" + forward, global, run_layer<nn::RNN>);
  add_binding("LSTMCell" + forward, global, run_lstm_cell);
  add_binding("GRUCell" + forward, global, run_cell<nn::GRUCell>);
  add_binding("RNNCell" + forward, global, run_cell<nn::RNNCell>);
  add_binding("nn.utils.rnn.pad_sequence(sequences, batch_first=False, padding_value=0.0)", function, padded);
});

}  // namespace
}  // namespace kiln::repl
