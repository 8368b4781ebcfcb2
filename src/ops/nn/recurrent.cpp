// Recurrent layers. A layer multiplies all its inputs at once, and then takes one product and one kernel for
// each step. A half type is converted to float32 first, and rounded once at the end.

#include "kiln/recurrent.h"

#include <algorithm>

#include "kiln/functional.h"
#include "kiln/shapes.h"
#include "ops/autocast/autocast.h"
#include "ops/matmul/product.h"
#include "ops/nn/checks.h"
#include "ops/nn/gates.h"

namespace kiln {
namespace {

enum class Cell : std::uint8_t { lstm, gru, tanh, relu };

/// Only an LSTM has a cell state. This applies a function to the states that exist.
template <class Function>
LstmState each_state(const LstmState& state, const Function& function) {
  return {function(state.hidden), state.cell.defined() ? function(state.cell) : Tensor()};
}

/// The state that the gates add to. Where PyTorch's autocast narrows only the products, results have its
/// dtype.
const Tensor& carried(const LstmState& state) { return state.cell.defined() ? state.cell : state.hidden; }

LstmState joined_states(const std::vector<LstmState>& states, Tensor (*join)(TensorList, std::int64_t)) {
  std::vector<Tensor> hidden;
  std::vector<Tensor> cells;
  for (const LstmState& state : states) {
    hidden.push_back(state.hidden);
    if (state.cell.defined()) cells.push_back(state.cell);
  }
  return {join(hidden, 0), cells.empty() ? Tensor() : join(cells, 0)};
}

LstmState rows_of(const LstmState& state, std::int64_t start, std::int64_t end) {
  return each_state(state, [&](const Tensor& tensor) { return tensor.slice(0, start, end); });
}

/// One layer in one direction, in the dtype of the computation.
struct Direction {
  Cell cell;
  Tensor w_ih;
  Tensor w_hh;
  Tensor b_ih;
  Tensor b_hh;
  Tensor w_hr;

  Tensor project(const Tensor& rows) const {
    // A GRU's reset gate scales part of the second bias.
    if (cell == Cell::gru || !b_hh.defined()) return linear(rows, w_ih, b_ih);
    return linear(rows, w_ih, b_ih.defined() ? b_ih.add(b_hh) : b_hh);
  }

  LstmState step(const Tensor& projected, const LstmState& state) const {
    if (cell == Cell::gru)
      return {ops::gru_gates(projected, linear(state.hidden, w_hh, b_hh), state.hidden), {}};
    const Tensor gates =
        ops::matrix_product("rnn", state.hidden, w_hh, {.transposes_second = true, .addend = &projected});
    if (cell != Cell::lstm) return {cell == Cell::tanh ? gates.tanh() : gates.relu(), {}};
    LstmState next = ops::lstm_gates(gates, state.cell);
    if (w_hr.defined()) next.hidden = linear(next.hidden, w_hr);
    return next;
  }

  /// Turns the first state into the last. Shorter sequences come later in a batch, so they end sooner going
  /// forward, and start later in reverse.
  Tensor run(const Tensor& rows, const std::vector<std::int64_t>& batch_sizes, bool is_reversed,
             LstmState& state) const {
    std::vector<Tensor> steps = project(rows).split_with_sizes(batch_sizes);
    const LstmState first = state;
    std::vector<LstmState> ended;
    for (std::size_t count = 0; count < steps.size(); ++count) {
      Tensor& now = steps[is_reversed ? steps.size() - 1 - count : count];
      const std::int64_t had = state.hidden.size(0);
      const std::int64_t has = now.size(0);
      if (has < had && !is_reversed) ended.push_back(rows_of(state, has, had));
      if (has != had)
        state = has < had ? rows_of(state, 0, has) : joined_states({state, rows_of(first, had, has)}, cat);
      state = step(now, state);
      now = state.hidden;
    }
    if (!ended.empty()) {
      ended.push_back(state);
      state = joined_states({ended.rbegin(), ended.rend()}, cat);
    }
    return cat(steps);
  }
};

/// Checks each tensor against the input and the states, and widens it.
class Recurrence {
 public:
  /// `leading` is the shape of a state without its last size.
  Recurrence(OpName op, Cell cell, const Tensor& input, const LstmState& state, const Dims& leading)
      : op_(op),
        cell_(cell),
        input_(impl(input)),
        width_(width_of(state.hidden)),
        size_(cell == Cell::lstm ? width_of(state.cell) : width_) {
    Dims shape = leading;
    shape.push_back(width_);
    state_.hidden = checked("the hidden state", state.hidden, shape);
    shape[leading.size()] = size_;
    if (cell == Cell::lstm) state_.cell = checked("the cell state", state.cell, shape);
  }

  const LstmState& state() const { return state_; }
  bool has_projection() const { return width_ != size_; }

  Direction direction(std::int64_t features, const Tensor& w_ih, const Tensor& w_hh, const Tensor& b_ih,
                      const Tensor& b_hh, const Tensor& w_hr) const {
    const std::int64_t gates = size_ * (cell_ == Cell::lstm ? 4 : cell_ == Cell::gru ? 3 : 1);
    return {cell_,
            checked("weight_ih", w_ih, {gates, features}),
            checked("weight_hh", w_hh, {gates, width_}),
            b_ih.defined() ? checked("bias_ih", b_ih, gates) : b_ih,
            b_hh.defined() ? checked("bias_hh", b_hh, gates) : b_hh,
            has_projection() ? checked("weight_hr", w_hr, {width_, size_}) : Tensor()};
  }

  Tensor widened(const Tensor& tensor) const { return tensor.to(compute_dtype(input_.dtype)); }
  LstmState rounded(const LstmState& state) const {
    return each_state(state, [&](const Tensor& tensor) { return tensor.to(input_.dtype); });
  }

 private:
  std::int64_t width_of(const Tensor& state) const {
    const Dims& shape = impl(state, op_).shape;
    if (shape.empty() || shape.back() == 0)
      fail(op_, "a state's last size must be positive, got shape {}", shape);
    return shape.back();
  }

  Tensor checked(std::string_view name, const Tensor& tensor, const Dims& shape) const {
    ops::check_alike(op_, input_, impl(tensor, op_));
    if (tensor.shape() != shape)
      fail(op_, "{} must have shape {} for an input of shape {}, got {}", name, shape, input_.shape,
           tensor.shape());
    return widened(tensor);
  }

  OpName op_;
  Cell cell_;
  const TensorImpl& input_;
  /// Of the hidden state and of the cell state.
  std::int64_t width_;
  std::int64_t size_;
  LstmState state_;
};

std::vector<std::int64_t> checked_batch_sizes(OpName op, const TensorImpl& input, const RnnOptions& options) {
  const std::vector<std::int64_t>& sizes = options.batch_sizes;
  if (sizes.empty()) {
    const int time = options.batch_first ? 1 : 0;
    if (input.rank() != 3 || input.shape[time] == 0)
      fail(op, "expected an input of shape {} with at least one step, got {}",
           time == 0 ? "[T, N, I]" : "[N, T, I]", input.shape);
    return std::vector<std::int64_t>(input.shape[time], input.shape[1 - time]);
  }
  if (!std::is_sorted(sizes.rbegin(), sizes.rend()) || sizes.back() < 1)
    fail(op, "batch_sizes must be positive and never grow");
  std::int64_t rows = 0;
  for (const std::int64_t size : sizes) rows = checked_add(op, rows, size);
  if (input.rank() != 2 || input.shape[0] != rows)
    fail(op, "batch_sizes that add up to {0} take an input of shape [{0}, I], got {1}", rows, input.shape);
  return sizes;
}

LstmResult run_layers(OpName op, Cell cell, const Tensor& given_input, const LstmState& given_hx,
                      TensorList given_params, const RnnOptions& options) {
  const ops::Autocast cast(op, carried(given_hx));
  const Tensor& input = cast(given_input);
  const LstmState hx = each_state(given_hx, cast);
  const std::vector<Tensor> weights = cast.each(given_params);
  const TensorList params = weights;
  const std::vector<std::int64_t> batch_sizes =
      checked_batch_sizes(op, ops::float_tensor(op, input), options);
  if (options.num_layers < 1) fail(op, "num_layers must be positive, got {}", options.num_layers);
  ops::check_fraction(op, "dropout", options.dropout);
  const std::int64_t ways = options.bidirectional ? 2 : 1;
  const std::int64_t count = checked_multiply(op, options.num_layers, ways);
  const Recurrence recurrence(op, cell, input, hx, {count, batch_sizes[0]});
  const std::int64_t each = (options.has_biases ? 4 : 2) + (recurrence.has_projection() ? 1 : 0);
  if (std::ssize(params) != count * each)
    fail(op, "expected {} parameters for each of {} layers and directions, got {} in all", each, count,
         params.size());
  std::vector<Direction> directions;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto own = params.subspan(i * each, each);
    const auto bias = [&](int at) { return options.has_biases ? own[at] : Tensor(); };
    directions.push_back(recurrence.direction(i < ways ? input.size(-1) : ways * hx.hidden.size(-1), own[0],
                                              own[1], bias(2), bias(3), own.back()));
  }

  const bool is_packed = input.dim() == 2;
  Tensor rows = recurrence.widened(input);
  if (!is_packed) rows = (options.batch_first ? rows.transpose(0, 1) : rows).flatten(0, 1);
  std::vector<LstmState> states;
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    if (layer > 0) rows = dropout(rows, options.dropout, options.train);
    std::vector<Tensor> outputs;
    for (std::int64_t i = layer * ways; i < (layer + 1) * ways; ++i) {
      states.push_back(each_state(recurrence.state(), [i](const Tensor& tensor) { return tensor[i]; }));
      outputs.push_back(directions[i].run(rows, batch_sizes, i % ways == 1, states.back()));
    }
    rows = ways == 1 ? outputs[0] : cat(outputs, 1);
  }
  Tensor output = rows.to(input.dtype());
  if (!is_packed) output = output.unflatten(0, {std::ssize(batch_sizes), batch_sizes[0]});
  const LstmState last = recurrence.rounded(joined_states(states, stack));
  return {!is_packed && options.batch_first ? output.transpose(0, 1) : output, last.hidden, last.cell};
}

RnnResult run_plain_layers(OpName op, Cell cell, const Tensor& input, const Tensor& hx, TensorList params,
                           const RnnOptions& options) {
  const LstmResult result = run_layers(op, cell, input, {hx, {}}, params, options);
  return {result.output, result.hidden};
}

LstmState run_cell(OpName op, Cell cell, const Tensor& given_input, const LstmState& given_hx,
                   const Tensor& w_ih, const Tensor& w_hh, const Tensor& b_ih, const Tensor& b_hh) {
  const ops::Autocast cast(op, carried(given_hx));
  const Tensor& input = cast(given_input);
  const LstmState hx = each_state(given_hx, cast);
  if (ops::float_tensor(op, input).rank() != 2)
    fail(op, "expected an input of shape [N, I], got {}", input.shape());
  const Recurrence recurrence(op, cell, input, hx, input.size(0));
  if (recurrence.has_projection())
    fail(op, "the two states must have one shape, got {} and {}", hx.hidden.shape(), hx.cell.shape());
  const Direction direction =
      recurrence.direction(input.size(1), cast(w_ih), cast(w_hh), cast(b_ih), cast(b_hh), {});
  return recurrence.rounded(direction.step(direction.project(recurrence.widened(input)), recurrence.state()));
}

}  // namespace

LstmResult lstm(const Tensor& input, const LstmState& hx, TensorList params, const RnnOptions& options) {
  return run_layers("lstm", Cell::lstm, input, hx, params, options);
}

LstmState lstm_cell(const Tensor& input, const LstmState& hx, const Tensor& w_ih, const Tensor& w_hh,
                    const Tensor& b_ih, const Tensor& b_hh) {
  return run_cell("lstm_cell", Cell::lstm, input, hx, w_ih, w_hh, b_ih, b_hh);
}

RnnResult gru(const Tensor& input, const Tensor& hx, TensorList params, const RnnOptions& options) {
  return run_plain_layers("gru", Cell::gru, input, hx, params, options);
}

Tensor gru_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                const Tensor& b_ih, const Tensor& b_hh) {
  return run_cell("gru_cell", Cell::gru, input, {hx, {}}, w_ih, w_hh, b_ih, b_hh).hidden;
}

RnnResult rnn_tanh(const Tensor& input, const Tensor& hx, TensorList params, const RnnOptions& options) {
  return run_plain_layers("rnn_tanh", Cell::tanh, input, hx, params, options);
}

Tensor rnn_tanh_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const Tensor& b_ih, const Tensor& b_hh) {
  return run_cell("rnn_tanh_cell", Cell::tanh, input, {hx, {}}, w_ih, w_hh, b_ih, b_hh).hidden;
}

RnnResult rnn_relu(const Tensor& input, const Tensor& hx, TensorList params, const RnnOptions& options) {
  return run_plain_layers("rnn_relu", Cell::relu, input, hx, params, options);
}

Tensor rnn_relu_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih, const Tensor& w_hh,
                     const Tensor& b_ih, const Tensor& b_hh) {
  return run_cell("rnn_relu_cell", Cell::relu, input, {hx, {}}, w_ih, w_hh, b_ih, b_hh).hidden;
}

}  // namespace kiln
