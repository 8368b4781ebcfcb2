#include "ops/fusion/program.h"

#include <algorithm>

#include "kiln/fuse.h"
#include "ops/fusion/checks.h"
#include "ops/fusion/interned.h"
#include "ops/fusion/recipes.h"
#include "ops/reductions/reduction.h"

namespace kiln::ops::fusion {
namespace {

const launch::ReaderRegistration forward_reader{
    "fuse",
    [](std::string_view text) -> const launch::Definition& { return interned<Program>(text).forward(); }};
const launch::ReaderRegistration backward_reader{
    "fuse.backward",
    [](std::string_view text) -> const launch::Definition& { return interned<Program>(text).backward(); }};

void add_arguments(launch::Call& call, List<Operand> arguments, const std::optional<Reduction>& reduction) {
  for (const Operand& argument : arguments) call.operand(argument, argument.number().dtype());
  if (reduction) call.number(reduction->count(), float64);
}

/// What backward needs besides the saved tensors.
struct FusedDerivative {
  const launch::Definition* definition;
  int zero_dim_mask;
  Dims shape;
  std::optional<Reduction> reduction;
  std::vector<Scalar> numbers;

  Gradients operator()(const Backward& backward) const {
    std::vector<Operand> arguments;
    std::vector<Layout> layouts;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const Tensor& saved = backward.saved(i);
      arguments.push_back(saved.defined() ? Operand(saved) : Operand(numbers[i]));
      if (saved.defined()) layouts.push_back(impl(saved).layout());
    }
    const Device device = backward.node.outputs[0].device;
    launch::Call call(*definition, device);
    add_arguments(call, arguments, reduction);

    int given = 0;
    for (std::size_t i = 0; i < backward.grads.size(); ++i) {
      if (!backward.grad(i).defined()) continue;
      if (reduction) backward.grads[i] = reduction->unsqueezed(backward.grad(i));
      call.input(backward.grad(i));
      given |= 1 << i;
    }
    int wanted = 0;
    Gradients grads(numbers.size());
    const Dims strides = strides_like(shape, layouts);
    for (std::size_t i = 0; i < grads.size(); ++i) {
      if (!backward.needs(i)) continue;
      grads[i] = allocate_strided(shape, strides, backward.saved(i).dtype(), device);
      call.output(grads[i]);
      wanted |= 1 << i;
    }
    call.attribute(zero_dim_attribute, zero_dim_mask)
        .attribute(wanted_attribute, wanted)
        .attribute(given_attribute, given)
        .map(shape);
    return grads;
  }
};

}  // namespace

struct Program::Typing {
  /// A byte for each argument's dtype and standing.
  std::array<std::uint8_t, max_fused_inputs> key{};
  const Typing* next = nullptr;
  int zero_dim_mask = 0;
  std::vector<DType> results{};
  std::vector<StepType> steps{};
  /// The steps whose checks depend on the numbers in a call.
  std::vector<int> checked_at_each_call{};
};

Program::Program(std::string_view text)
    : text_(text),
      digest_(digest_of(text)),
      graph_(parse_graph(text)),
      forward_{.name = fuse_op,
               .part = digest_,
               .build = build_fused_forward,
               .data = &graph_,
               .kind = "fuse",
               .text = text_},
      backward_{.name = fuse_op,
                .part = digest_,
                .build = build_fused_backward,
                .data = &graph_,
                .is_backward = true,
                .kind = "fuse.backward",
                .text = text_} {}

std::unique_ptr<Program::Typing> Program::make_typing(std::span<const OperandType> arguments) const {
  auto typing = std::make_unique<Typing>();
  const std::vector<StepType> types = infer_types(graph_, arguments);
  typing->checked_at_each_call = check_types(graph_, types);
  if (!typing->checked_at_each_call.empty()) typing->steps = types;
  for (const Result& result : graph_.results) typing->results.push_back(result_dtype(result, types));

  std::vector<OperandType> as_dimensioned(arguments.begin(), arguments.end());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].standing != Standing::zero_dim) continue;
    as_dimensioned[i].standing = Standing::dimensioned;
    typing->zero_dim_mask |= 1 << i;
  }
  // Whether a dtype is accepted depends on its category alone, which the standing does not change.
  const std::vector<StepType> other = infer_types(graph_, as_dimensioned);
  const auto same = [](const StepType& a, const StepType& b) {
    return a.type.dtype == b.type.dtype && a.promoted == b.promoted;
  };
  if (std::equal(types.begin(), types.end(), other.begin(), same)) typing->zero_dim_mask = 0;
  return typing;
}

const Program::Typing& Program::typing_for(List<Operand> arguments) const {
  OperandType types[max_fused_inputs];
  std::array<std::uint8_t, max_fused_inputs> key{};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    types[i] = type_of(fuse_op, arguments[i]);
    key[i] = static_cast<std::uint8_t>(static_cast<int>(types[i].standing) << 4 |
                                       static_cast<int>(types[i].dtype));
  }
  for (const Typing* typing = typings_.load(std::memory_order_acquire); typing != nullptr;
       typing = typing->next) {
    if (typing->key == key) return *typing;
  }
  // Two threads may both add one, which is harmless.
  Typing* made = make_typing({types, arguments.size()}).release();
  made->key = key;
  while (!typings_.compare_exchange_weak(made->next, made, std::memory_order_acq_rel)) {
  }
  return *made;
}

std::vector<Tensor> Program::run(List<Operand> arguments, const ClosingDims& closing) const {
  const Typing& typing = typing_for(arguments);
  check_call(graph_, typing.steps, typing.checked_at_each_call, arguments);
  const Meeting meeting(fuse_op, arguments);
  if (meeting.has_cpu_scalars()) {
    std::vector<Tensor> moved;
    return run(on_device(arguments, meeting.device(), moved), closing);
  }
  const Dims& shape = meeting.shape();
  std::optional<Reduction> reduction;
  if (graph_.reduces()) {
    reduction.emplace(
        shape, closing.dims.empty() ? all_dims(shape.size()) : dim_mask(fuse_op, closing.dims, shape.size()),
        closing.keepdim);
    for (const Result& result : graph_.results) {
      if (result.closing == Closing::amax || result.closing == Closing::amin)
        reduction->require_elements(fuse_op);
    }
  }

  launch::Call call(forward_, meeting.device());
  add_arguments(call.attribute(zero_dim_attribute, typing.zero_dim_mask), arguments, reduction);
  std::vector<Tensor> results;
  if (reduction) {
    for (const DType dtype : typing.results)
      results.push_back(reduction->add_output(call, dtype, meeting.device()));
    reduction->run(call);
  } else {
    const Dims strides = meeting.result_strides();
    for (const DType dtype : typing.results)
      call.output(results.emplace_back(allocate_strided(shape, strides, dtype, meeting.device())));
    call.map(shape);
  }
  if (!meeting.needs_grad() || !is_grad_enabled()) return results;

  FusedDerivative derivative{&backward_, typing.zero_dim_mask, shape, reduction, {}};
  std::vector<Tensor> inputs;
  for (const Operand& argument : arguments) {
    inputs.push_back(argument.is_tensor() ? argument.tensor() : Tensor());
    derivative.numbers.push_back(argument.number());
  }
  record(fuse_op, inputs, results, inputs, std::move(derivative));
  return results;
}

}  // namespace kiln::ops::fusion
