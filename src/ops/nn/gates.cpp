#include "ops/nn/gates.h"

#include "autograd/history.h"
#include "jit/special.h"
#include "launch/call.h"

namespace kiln::ops {
namespace {

using jit::Expr;
using launch::RecipeBuilder;

/// From the four gates and the cell state.
struct LstmStep {
  explicit LstmStep(const RecipeBuilder& builder)
      : input(logistic(builder.value(0))),
        forget(logistic(builder.value(1))),
        candidate(tanh(builder.value(2))),
        output(logistic(builder.value(3))),
        old_cell(builder.value(4)),
        cell(forget * old_cell + input * candidate),
        shown(tanh(cell)) {}

  Expr input, forget, candidate, output, old_cell, cell, shown;
};

void build_lstm_gates(RecipeBuilder& builder) {
  const LstmStep step(builder);
  builder.result(step.output * step.shown);
  builder.result(step.cell);
}

/// Also takes the gradients of the two new states.
void build_lstm_gradients(RecipeBuilder& builder) {
  const LstmStep step(builder);
  const Expr of_hidden = builder.value(5);
  const Expr of_cell = builder.value(6) + of_hidden * step.output * (1 - step.shown * step.shown);
  builder.result(of_cell * step.candidate * step.input * (1 - step.input));
  builder.result(of_cell * step.old_cell * step.forget * (1 - step.forget));
  builder.result(of_cell * step.input * (1 - step.candidate * step.candidate));
  builder.result(of_hidden * step.shown * step.output * (1 - step.output));
  builder.result(of_cell * step.forget);
}

/// From the input's three gates, the hidden state's three, and that state.
struct GruStep {
  explicit GruStep(const RecipeBuilder& builder)
      : reset(logistic(builder.value(0) + builder.value(3))),
        update(logistic(builder.value(1) + builder.value(4))),
        recalled(builder.value(5)),
        candidate(tanh(builder.value(2) + reset * recalled)),
        change(builder.value(6) - candidate) {}

  Expr reset, update, recalled, candidate, change;
};

void build_gru_gates(RecipeBuilder& builder) {
  const GruStep step(builder);
  builder.result(step.candidate + step.update * step.change);
}

/// Also takes the gradient of the new state.
void build_gru_gradients(RecipeBuilder& builder) {
  const GruStep step(builder);
  const Expr grad = builder.value(7);
  const Expr of_candidate = grad * (1 - step.update) * (1 - step.candidate * step.candidate);
  const Expr of_reset = of_candidate * step.recalled * step.reset * (1 - step.reset);
  const Expr of_update = grad * step.change * step.update * (1 - step.update);
  for (const Expr& result : {of_reset, of_update, of_candidate, of_reset, of_update,
                             of_candidate * step.reset, grad * step.update})
    builder.result(result);
}

struct GateKernels {
  launch::Definition forward;
  launch::Definition backward;
  int states;
};

constexpr GateKernels lstm_kernels{launch::define<build_lstm_gates>("lstm_cell"),
                                   launch::define<build_lstm_gradients>("lstm_cell", "gradients"), 2};
constexpr GateKernels gru_kernels{launch::define<build_gru_gates>("gru_cell"),
                                  launch::define<build_gru_gradients>("gru_cell", "gradients"), 1};

const launch::Registration gates_registration{&lstm_kernels.forward, &lstm_kernels.backward,
                                              &gru_kernels.forward, &gru_kernels.backward};

/// Gives the call each block of columns that is as wide as a state.
void add_blocks(launch::Call& call, launch::Role role, const Tensor& tensor, const Dims& shape) {
  const TensorImpl& self = impl(tensor);
  for (std::int64_t column = 0; column < self.shape[1]; column += shape[1]) {
    const Layout block{&shape, &self.strides};
    const std::int64_t shift = column * self.strides[1];
    role == launch::Role::input ? call.input(tensor, block, shift) : call.output(tensor, block, shift);
  }
}

/// The last input is a state.
std::vector<Tensor> run_gates(const GateKernels& kernels, TensorList inputs) {
  const OpName op = kernels.forward.name;
  const TensorImpl& state = impl(inputs.back());
  launch::Call call(kernels.forward, state.device);
  for (const Tensor& input : inputs) add_blocks(call, launch::Role::input, input, state.shape);
  std::vector<Tensor> states(kernels.states);
  for (Tensor& result : states) call.output(result = allocate(op, state.shape, state.dtype, state.device));
  call.map(state.shape);
  if (!tracks_any(inputs)) return states;

  record(op, inputs, states, inputs, [&kernels, count = inputs.size()](const Backward& backward) {
    const TensorImpl& old = impl(backward.saved(count - 1));
    launch::Call gradients(kernels.backward, old.device);
    for (std::size_t i = 0; i < count; ++i)
      add_blocks(gradients, launch::Role::input, backward.saved(i), old.shape);
    std::vector<Tensor> given(kernels.states);
    for (std::size_t i = 0; i < given.size(); ++i) gradients.input(given[i] = grad_or_zeros(backward, i));
    Gradients grads(count);
    for (std::size_t i = 0; i < count; ++i) {
      grads[i] = allocate(kernels.forward.name, backward.saved(i).shape(), old.dtype, old.device);
      add_blocks(gradients, launch::Role::output, grads[i], old.shape);
    }
    gradients.map(old.shape);
    return grads;
  });
  return states;
}

}  // namespace

LstmState lstm_gates(const Tensor& gates, const Tensor& cell) {
  const std::vector<Tensor> states = run_gates(lstm_kernels, {gates, cell});
  return {states[0], states[1]};
}

Tensor gru_gates(const Tensor& from_input, const Tensor& from_hidden, const Tensor& hidden) {
  return run_gates(gru_kernels, {from_input, from_hidden, hidden})[0];
}

}  // namespace kiln::ops
