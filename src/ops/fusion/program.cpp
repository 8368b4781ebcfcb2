#include "ops/fusion/program.h"

#include <algorithm>

#include "launch/interned.h"
#include "launch/warm/notes.h"
#include "ops/fusion/checks.h"
#include "ops/fusion/entries.h"
#include "ops/fusion/gradient.h"
#include "ops/fusion/recipes.h"

namespace kiln::ops::fusion {
namespace {

std::vector<Mask> arguments_used(const Graph& graph) {
  std::vector<Mask> by_step(graph.steps.size());
  for (std::size_t i = 0; i < by_step.size(); ++i) {
    if (graph.steps[i].kind == Step::Kind::argument) by_step[i] = bit(i);
    for (const int operand : graph.steps[i].operands) by_step[i] |= by_step[operand];
  }
  std::vector<Mask> by_result;
  by_result.reserve(graph.results.size());
  for (const Result& result : graph.results) by_result.push_back(by_step[result.step]);
  return by_result;
}

Program::Slice slice_of(const Graph& graph, const Result& result) {
  Excerpt part = excerpt(graph.steps, {&result, 1});
  Program::Slice slice{&interned<Program>(to_text(part.graph)), std::move(part.arguments), nullptr};
  if (!part.graph.finds_extremes()) return slice;
  part.graph.results[0].closing = Closing::none;
  slice.unreduced = &interned<Program>(to_text(part.graph));
  return slice;
}

}  // namespace

Program::Program(std::string_view text)
    : text_(text),
      digest_(digest_of(text)),
      summing_part_(digest_ + ".sum"),
      graph_(parse_graph(text)),
      used_(arguments_used(graph_)),
      forward_{.name = fuse_op,
               .part = digest_,
               .build = build_fused_forward,
               .data = &graph_,
               .kind = forward_kind,
               .text = text_},
      backward_(forward_) {
  backward_.build = build_fused_backward;
  backward_.is_backward = true;
  backward_.kind = backward_kind;
  summing_backward_ = backward_;
  summing_backward_.part = summing_part_;
  summing_backward_.build = build_summing_backward;
  summing_backward_.kind = summing_backward_kind;
}

const std::vector<Program::Slice>& Program::slices() const {
  return slices_.find_or_add(true, [&] {
    std::vector<Slice> slices;
    slices.reserve(graph_.results.size());
    for (const Result& result : graph_.results) slices.push_back(slice_of(graph_, result));
    return slices;
  });
}

Typing Program::make_typing(std::span<const OperandType> arguments) const {
  Typing typing{.arguments = {arguments.begin(), arguments.end()}, .steps = infer_types(graph_, arguments)};
  typing.checked_at_each_call = check_types(graph_, typing.steps);
  for (const Result& result : graph_.results) typing.results.push_back(result_dtype(result, typing.steps));

  std::vector<OperandType> as_dimensioned = typing.arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].standing != Standing::number) typing.tensors |= bit(i);
    if (arguments[i].standing != Standing::zero_dim) continue;
    as_dimensioned[i].standing = Standing::dimensioned;
    typing.zero_dim |= bit(i);
  }
  // Whether a dtype is accepted depends on its category alone, which the standing does not change.
  const std::vector<StepType> other = infer_types(graph_, as_dimensioned);
  const auto same = [](const StepType& a, const StepType& b) {
    return a.type.dtype == b.type.dtype && a.promoted == b.promoted;
  };
  if (std::equal(typing.steps.begin(), typing.steps.end(), other.begin(), same)) typing.zero_dim = 0;
  typing.is_uneven = used_.size() > 1 && std::any_of(used_.begin(), used_.end(), [&](Mask used) {
                       return (typing.tensors & ~used) != 0;
                     });
  return typing;
}

const Typing& Program::typing(std::span<const OperandType> arguments) const {
  Key key{};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    key[i] = static_cast<std::uint8_t>(static_cast<int>(arguments[i].standing) << 4 |
                                       static_cast<int>(arguments[i].dtype));
  }
  return typings_.find_or_add(key, [&] { return make_typing(arguments); });
}

const Typing& Program::typing_of(List<Operand> arguments) const {
  OperandType types[max_kernel_arguments];
  for (std::size_t i = 0; i < arguments.size(); ++i) types[i] = type_of(fuse_op, arguments[i]);
  return typing({types, arguments.size()});
}

const Program& Program::holding(std::span<const DType> dtypes) const {
  if (std::all_of(dtypes.begin(), dtypes.end(), [](DType dtype) { return dtype == float32; })) return *this;
  Key key{};
  for (std::size_t i = 0; i < dtypes.size(); ++i) key[i] = static_cast<std::uint8_t>(dtypes[i]);
  return *holders_.find_or_add(key, [&] {
    Graph graph = graph_;
    for (std::size_t i = 0; i < dtypes.size(); ++i) graph.steps[i].dtype = dtypes[i];
    return &interned<Program>(to_text(graph));
  });
}

bool Program::have_one_shape(const Typing& typing, List<Operand> arguments) const {
  if (!typing.is_uneven) return true;
  const auto shape_of = [&](Mask used) {
    Dims shape;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (has_bit(used & typing.tensors, i)) broadcast_into(fuse_op, shape, arguments[i].tensor().shape());
    }
    return shape;
  };
  const Dims first = shape_of(used_[0]);
  return std::all_of(used_.begin() + 1, used_.end(), [&](Mask used) { return shape_of(used) == first; });
}

std::vector<Tensor> Program::run_slices(List<Operand> arguments, const Request& request) const {
  const ClosingDims& closing = request.closing;
  std::vector<Tensor> results;
  for (const Slice& slice : slices()) {
    const std::vector<Operand> own = select<Operand>(arguments, slice.arguments);
    const Request alone{closing, has_bit(request.wide, results.size()) ? bit(0) : 0, request.tracks};
    if (slice.unreduced == nullptr || !request.tracks) {
      results.push_back(slice.program->run(own, alone)[0]);
      continue;
    }
    // The gradient of an extreme goes to the elements that equal it. Values that another kernel computed
    // again could differ in the last bit, so they are stored.
    const Tensor values = slice.unreduced->run(own, alone)[0];
    const bool is_max = slice.program->graph().results[0].closing == Closing::amax;
    results.push_back(is_max ? values.amax(closing.dims, closing.keepdim)
                             : values.amin(closing.dims, closing.keepdim));
  }
  return results;
}

std::vector<Tensor> Program::run(List<Operand> arguments, const Request& request) const {
  if (request.tracks && graph_.finds_extremes()) return run_slices(arguments, request);
  const Typing& typing = typing_of(arguments);
  if (!have_one_shape(typing, arguments)) {
    if (launch::is_noting()) note_undivided(*this, arguments, request.wide);
    return run_slices(arguments, request);
  }
  check_call(graph_, typing.steps, typing.checked_at_each_call, arguments);
  const Meeting meeting(fuse_op, arguments);
  if (meeting.has_cpu_scalars()) {
    std::vector<Tensor> moved;
    return run(on_device(arguments, meeting.device(), moved), request);
  }
  Extent extent(graph_, meeting, request.closing);
  launch::Call call(forward_, meeting.device());
  add_arguments(call.attribute(zero_dim_attribute, typing.zero_dim), arguments, extent.reduction());
  DType dtypes[jit::max_operands];
  for (std::size_t i = 0; i < typing.results.size(); ++i) dtypes[i] = typing.stored(i, request.wide);
  std::vector<Tensor> results = extent.run(call, {dtypes, typing.results.size()}, request.place);
  if (meeting.needs_grad() && is_grad_enabled())
    record_gradient({*this, typing, request.wide}, arguments, meeting.shape(), extent.reduction(), results);
  return results;
}

Scalar Program::number(List<Operand> arguments) const {
  const Typing& typing = typing_of(arguments);
  check_call(graph_, typing.steps, typing.checked_at_each_call, arguments);
  return number_of(graph_, typing.steps, graph_.results[0].step, arguments);
}

}  // namespace kiln::ops::fusion
