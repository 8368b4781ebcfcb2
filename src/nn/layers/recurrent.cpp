#include "kiln/layers/recurrent.h"

#include "io/input.h"
#include "nn/layers/shared.h"
#include "nn/members.h"
#include "ops/nn/checks.h"

namespace kiln::nn {
namespace {

using RecurrenceKind = detail::Recurrence;

const char* recurrent_name(RecurrenceKind kind, bool is_cell) {
  if (kind == RecurrenceKind::lstm) return is_cell ? "LSTMCell" : "LSTM";
  if (kind == RecurrenceKind::gru) return is_cell ? "GRUCell" : "GRU";
  return is_cell ? "RNNCell" : "RNN";
}

/// The rows of a weight: `hidden_size` for each gate.
std::int64_t gate_rows(OpName op, RecurrenceKind kind, std::int64_t input_size, std::int64_t hidden_size) {
  checked_positive(op, "input_size", input_size);
  checked_positive(op, "hidden_size", hidden_size);
  return checked_multiply(op, hidden_size,
                          kind == RecurrenceKind::lstm  ? 4
                          : kind == RecurrenceKind::gru ? 3
                                                        : 1);
}

/// How a call's input and states hold their batch, which they may lack.
struct StateLayout {
  OpName op;
  const Tensor& input;
  /// A state's sizes before its last, with the batch's at the end.
  Dims leading;
  bool is_batched;

  /// With a batch; zeros if none was given.
  Tensor first(std::string_view name, const Tensor& given, std::int64_t width) const {
    Dims shape = leading;
    shape.push_back(width);
    if (!given.defined()) return input.new_zeros(shape);
    if (!is_batched) shape.erase(shape.size() - 2);
    if (given.shape() != shape) {
      fail(op, "the {} state must have shape {} for an input of shape {}, got {}", name, shape, input.shape(),
           given.shape());
    }
    return is_batched ? given : given.unsqueeze(-2);
  }

  LstmState first(RecurrenceKind kind, const LstmState& given, std::int64_t hidden_width,
                  std::int64_t cell_width) const {
    return {first("hidden", given.hidden, hidden_width),
            kind == RecurrenceKind::lstm ? first("cell", given.cell, cell_width) : Tensor()};
  }

  Tensor last(const Tensor& state) const {
    return is_batched || !state.defined() ? state : state.squeeze(-2);
  }
};

}  // namespace

RecurrenceKind detail::plain_recurrence(const char* layer, std::string_view nonlinearity) {
  const bool is_tanh = checked_choice(layer, "nonlinearity", nonlinearity, {"tanh", "relu"}) == "tanh";
  return is_tanh ? RecurrenceKind::tanh : RecurrenceKind::relu;
}

[[gnu::cold]] RNNBase::RNNBase(RecurrenceKind kind, std::int64_t input_size, std::int64_t hidden_size,
                               const Options& options)
    : kind_(kind), input_size_(input_size), hidden_size_(hidden_size), options_(options) {
  const OpName op = recurrent_name(kind, false);
  const std::int64_t rows = gate_rows(op, kind, input_size, hidden_size);
  checked_positive(op, "num_layers", options.num_layers);
  ops::check_fraction(op, "dropout", options.dropout);
  if (options.proj_size != 0 && kind != RecurrenceKind::lstm) fail(op, "only an LSTM takes proj_size");
  if (options.proj_size < 0 || options.proj_size >= hidden_size)
    fail(op, "proj_size must be from 0 to below hidden_size {}, got {}", hidden_size, options.proj_size);

  const std::int64_t width = options.proj_size > 0 ? options.proj_size : hidden_size;
  const int ways = options.bidirectional ? 2 : 1;
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    for (int way = 0; way < ways; ++way) {
      const auto add = [&](std::string_view name, const Dims& shape) {
        weights_.push_back(
            &register_parameter(fmt::format("{}_l{}{}", name, layer, way == 1 ? "_reverse" : ""),
                                uniform_for_fan_in(shape, hidden_size)));
      };
      add("weight_ih", {rows, layer == 0 ? input_size : ways * width});
      add("weight_hh", {rows, width});
      if (options.bias) {
        add("bias_ih", rows);
        add("bias_hh", rows);
      }
      if (options.proj_size > 0) add("weight_hr", {width, hidden_size});
    }
  }
}

Tensor& RNNBase::get_parameter(std::string_view name) const {
  for (NamedSlot& slot : ModuleAccess::members(*this).parameters) {
    if (slot.name == name) return slot.tensor;
  }
  fail(recurrent_name(kind_, false), "it has no parameter named {}", io::excerpt(name));
}

LstmResult RNNBase::run(const Tensor& input, const LstmState& hx) const {
  const OpName op = recurrent_name(kind_, false);
  const Dims& shape = impl(input, op).shape;
  if ((shape.size() != 2 && shape.size() != 3) || shape.back() != input_size_) {
    fail(op, "expected an input of shape [{}, {}], where N may be left out, got {}",
         options_.batch_first ? "N, T" : "T, N", input_size_, shape);
  }
  const int batch_dim = options_.batch_first ? 0 : 1;
  const bool is_batched = shape.size() == 3;
  const Tensor batch = is_batched ? input : input.unsqueeze(batch_dim);
  const StateLayout layout{
      op, input, {options_.num_layers * (options_.bidirectional ? 2 : 1), batch.size(batch_dim)}, is_batched};
  const LstmState first =
      layout.first(kind_, hx, options_.proj_size > 0 ? options_.proj_size : hidden_size_, hidden_size_);

  std::vector<Tensor> params(weights_.size());
  for (std::size_t i = 0; i < params.size(); ++i) params[i] = *weights_[i];
  const RnnOptions options{.has_biases = options_.bias,
                           .num_layers = options_.num_layers,
                           .dropout = options_.dropout,
                           .train = is_training(),
                           .bidirectional = options_.bidirectional,
                           .batch_first = options_.batch_first};
  LstmResult result;
  if (kind_ == RecurrenceKind::lstm) {
    result = lstm(batch, first, params, options);
  } else {
    const auto layers = kind_ == RecurrenceKind::gru    ? gru
                        : kind_ == RecurrenceKind::tanh ? rnn_tanh
                                                        : rnn_relu;
    const RnnResult plain = layers(batch, first.hidden, params, options);
    result.output = plain.output;
    result.hidden = plain.hidden;
  }
  return {is_batched ? result.output : result.output.squeeze(batch_dim), layout.last(result.hidden),
          layout.last(result.cell)};
}

RnnResult RNNBase::run(const Tensor& input, const Tensor& hx) const {
  const LstmResult result = run(input, LstmState{hx, {}});
  return {result.output, result.hidden};
}

[[gnu::cold]] std::string RNNBase::extra_repr() const {
  std::string text = fmt::format("{}, {}", input_size_, hidden_size_);
  if (options_.proj_size != 0) text += fmt::format(", proj_size={}", options_.proj_size);
  if (options_.num_layers != 1) text += fmt::format(", num_layers={}", options_.num_layers);
  if (!options_.bias) text += ", bias=False";
  if (options_.batch_first) text += ", batch_first=True";
  if (options_.dropout != 0) text += fmt::format(", dropout={}", python_float(options_.dropout));
  if (options_.bidirectional) text += ", bidirectional=True";
  return text;
}

[[gnu::cold]] RNNCellBase::RNNCellBase(RecurrenceKind kind, std::int64_t input_size, std::int64_t hidden_size,
                                       bool bias)
    : weight_ih(register_parameter("weight_ih", {})),
      weight_hh(register_parameter("weight_hh", {})),
      bias_ih(register_parameter("bias_ih", {})),
      bias_hh(register_parameter("bias_hh", {})),
      kind_(kind) {
  const std::int64_t rows = gate_rows(recurrent_name(kind, true), kind, input_size, hidden_size);
  weight_ih = uniform_for_fan_in({rows, input_size}, hidden_size);
  weight_hh = uniform_for_fan_in({rows, hidden_size}, hidden_size);
  if (!bias) return;
  bias_ih = uniform_for_fan_in(rows, hidden_size);
  bias_hh = uniform_for_fan_in(rows, hidden_size);
}

LstmState RNNCellBase::step(const Tensor& input, const LstmState& hx) const {
  const OpName op = recurrent_name(kind_, true);
  const Dims& shape = impl(input, op).shape;
  if ((shape.size() != 1 && shape.size() != 2) || shape.back() != weight_ih.size(1))
    fail(op, "expected an input of shape [N, {}], where N may be left out, got {}", weight_ih.size(1), shape);
  const bool is_batched = shape.size() == 2;
  const Tensor batch = is_batched ? input : input.unsqueeze(0);
  const StateLayout layout{op, input, batch.size(0), is_batched};
  LstmState state = layout.first(kind_, hx, weight_hh.size(1), weight_hh.size(1));
  if (kind_ == RecurrenceKind::lstm) {
    state = lstm_cell(batch, state, weight_ih, weight_hh, bias_ih, bias_hh);
  } else {
    const auto cell = kind_ == RecurrenceKind::gru    ? gru_cell
                      : kind_ == RecurrenceKind::tanh ? rnn_tanh_cell
                                                      : rnn_relu_cell;
    state.hidden = cell(batch, state.hidden, weight_ih, weight_hh, bias_ih, bias_hh);
  }
  return {layout.last(state.hidden), layout.last(state.cell)};
}

[[gnu::cold]] std::string RNNCellBase::extra_repr() const {
  return fmt::format("{}, {}{}{}", weight_ih.size(1), weight_hh.size(1),
                     bias_ih.defined() ? "" : ", bias=False",
                     kind_ == RecurrenceKind::relu ? ", nonlinearity=relu" : "");
}

}  // namespace kiln::nn
