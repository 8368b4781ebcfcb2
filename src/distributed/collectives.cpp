// The collectives: their checks, and the way of any tensor into the form that a transport takes.

#include "distributed/group_state.h"
#include "kiln/autograd.h"
#include "kiln/creation.h"
#include "kiln/extension.h"

namespace kiln::distributed {
namespace {

std::string_view name_of(OpName op, ReduceOp reduction) {
  constexpr std::string_view names[] = {"sum", "mean", "min", "max"};
  const auto index = static_cast<std::size_t>(reduction);
  if (index >= std::size(names)) fail(op, "there is no reduction number {}", index);
  return names[index];
}

/// The checks that all collectives share. Those that depend only on what the ranks agreed on come after this,
/// so that they fail on all ranks or on none.
void begin(GroupState& group, OpName op, const Tensor& tensor, std::string_view argument = {}) {
  if (!tensor.defined()) fail(op, "the tensor is undefined");
  group.check_device(op, tensor.device());
  group.agree(op, fmt::format("{}({}) of {} {} on {}", op, argument, to_string(tensor.dtype()),
                              to_string(tensor.shape()), tensor.is_cuda() ? "cuda" : "cpu"));
}

ReduceOp checked_reduction(OpName op, const Tensor& tensor, ReduceOp reduction) {
  if (reduction == ReduceOp::mean && !tensor.is_floating_point())
    fail(op, "the mean needs a floating-point tensor, got {}", tensor.dtype());
  return reduction == ReduceOp::sum && tensor.dtype() == bool_ ? ReduceOp::max : reduction;
}

/// The tensor itself if it will do. Row-major, because ranks may hold one shape with different strides.
Tensor staged(const Tensor& tensor, const Transport& transport, DType dtype) {
  return tensor.contiguous().to(transport.device(), dtype);
}

void finish_in_place(Transport& transport, const Tensor& tensor, const Tensor& moving) {
  transport.finish();
  if (!moving.is_same(tensor)) tensor.copy_(moving);
}

}  // namespace

Tensor ProcessGroup::all_reduce(const Tensor& tensor, ReduceOp op) const {
  constexpr OpName name = "all_reduce";
  const NoGradGuard no_grad;
  if (tensor.defined()) count_write(tensor, name);
  begin(*state_, name, tensor, name_of(name, op));
  const ReduceOp reduction = checked_reduction(name, tensor, op);
  if (state_->is_alone() || tensor.numel() == 0) return tensor;

  Transport& transport = state_->transport_for(name, tensor.device());
  state_->communicate(name, [&] {
    const Tensor moving = staged(tensor, transport, transport.reduced_as(tensor.dtype()));
    transport.start_all_reduce({moving}, reduction);
    finish_in_place(transport, tensor, moving);
  });
  return tensor;
}

Tensor ProcessGroup::broadcast(const Tensor& tensor, int src) const {
  constexpr OpName name = "broadcast";
  const NoGradGuard no_grad;
  if (tensor.defined() && rank() != src) count_write(tensor, name);
  begin(*state_, name, tensor, fmt::format("src={}", src));
  if (src < 0 || src >= size()) fail(name, "src must be a rank from 0 to {}, got {}", size() - 1, src);
  if (state_->is_alone() || tensor.numel() == 0) return tensor;

  Transport& transport = state_->transport_for(name, tensor.device());
  state_->communicate(name, [&] {
    const Tensor moving = staged(tensor, transport, tensor.dtype());
    transport.start_broadcast({moving}, src);
    finish_in_place(transport, rank() == src ? moving : tensor, moving);
  });
  return tensor;
}

Tensor ProcessGroup::all_gather(const Tensor& tensor) const {
  constexpr OpName name = "all_gather";
  const NoGradGuard no_grad;
  begin(*state_, name, tensor);
  if (tensor.dim() == max_rank) fail(name, "a tensor of {} dimensions has no room for another", max_rank);
  Dims shape = tensor.shape();
  shape.insert(0, size());
  if (state_->is_alone() || tensor.numel() == 0)
    return empty(shape, {.dtype = tensor.dtype(), .device = tensor.device()}).copy_(tensor);

  Transport& transport = state_->transport_for(name, tensor.device());
  return state_->communicate(name, [&] {
    const Tensor result = empty(shape, {.dtype = tensor.dtype(), .device = transport.device()});
    transport.start_all_gather(staged(tensor, transport, tensor.dtype()), result);
    transport.finish();
    return result.to(tensor.device());
  });
}

Tensor ProcessGroup::reduce_scatter(const Tensor& tensor, ReduceOp op) const {
  constexpr OpName name = "reduce_scatter";
  const NoGradGuard no_grad;
  begin(*state_, name, tensor, name_of(name, op));
  const ReduceOp reduction = checked_reduction(name, tensor, op);
  if (tensor.dim() == 0 || tensor.size(0) % size() != 0)
    fail(name, "the first dimension must be a multiple of the {} ranks, got shape {}", size(),
         tensor.shape());
  Dims shape = tensor.shape();
  shape[0] /= size();
  if (state_->is_alone() || tensor.numel() == 0)
    return tensor.narrow(0, 0, shape[0]).clone({.memory_format = contiguous_format});

  Transport& transport = state_->transport_for(name, tensor.device());
  return state_->communicate(name, [&] {
    const DType dtype = transport.reduced_as(tensor.dtype());
    const Tensor result = empty(shape, {.dtype = dtype, .device = transport.device()});
    transport.start_reduce_scatter(staged(tensor, transport, dtype), result, reduction);
    transport.finish();
    return result.to(tensor);
  });
}

void ProcessGroup::barrier() const {
  synchronize(device());
  state_->agree("barrier", "barrier()");
}

}  // namespace kiln::distributed
