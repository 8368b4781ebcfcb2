// A bucket is a run of gradients that are sent together, each from its own memory. Buckets go in one order on
// all ranks, so one that holds a parameter which this rank did not use waits, with all after it, for
// backward's end.

#include "distributed/reducer.h"

#include <algorithm>

#include "kiln/creation.h"
#include "kiln/extension.h"

namespace kiln::distributed {
namespace {

/// What travels for `tensor`: itself, or a copy in a form that the transport takes. Its layout follows from
/// that of `model`, on which the ranks have agreed.
Tensor staged(const Tensor& tensor, const Tensor& model, const Transport& transport, DType dtype) {
  const MemoryFormat format = travels_channels_last(model) ? channels_last : contiguous_format;
  return tensor.contiguous(format).to(transport.device(), dtype);
}

/// Tensors for each of the group's transports, in the order of their first use.
class Batches {
 public:
  void add(Transport& transport, Tensor tensor) {
    auto batch =
        std::find_if(all.begin(), all.end(), [&](const auto& item) { return item.first == &transport; });
    if (batch == all.end()) batch = all.insert(batch, {&transport, {}});
    batch->second.push_back(std::move(tensor));
  }

  std::vector<std::pair<Transport*, std::vector<Tensor>>> all;
};

}  // namespace

Reducer::Reducer(nn::Module& module, const ProcessGroup& group, const DataParallelOptions& options)
    : module_(module),
      handle_(group),
      group_(GroupState::of(group)),
      options_(options),
      number_(++group_.wrappers),
      vote_(std::make_shared<amp::GradScaler::Vote>(
          [group](const Tensor& has_overflowed) { group.all_reduce(has_overflowed, ReduceOp::max); })) {}

Reducer::~Reducer() {
  for (HookHandle& hook : hooks_) hook.remove();
}

void Reducer::prepare_forward() {
  if (group_.is_alone()) return;
  hook_parameters();
  // As in PyTorch: after a forward that led to no averaging, each rank goes on with its own buffers.
  const bool is_due = std::exchange(buffers_are_due_, is_grad_enabled() && pauses == 0);
  if (!is_due || !options_.broadcast_buffers) return;
  // The writes are not counted. They change nothing that a forward has not already changed in place, and
  // would forbid a backward through two forwards of a frozen batch norm.
  if (const std::vector<Tensor> buffers = module_.buffers(); !buffers.empty()) broadcast(buffers);
}

void Reducer::broadcast(const std::vector<Tensor>& tensors) {
  const NoGradGuard no_grad;
  group_.agree(wrapper_name, describe("forward", tensors));
  for (const Tensor& tensor : tensors) group_.transport_for(wrapper_name, tensor.device());
  group_.communicate(wrapper_name, [&] {
    Batches batches;
    std::vector<std::pair<Tensor, Tensor>> copies;
    for (const Tensor& tensor : tensors) {
      Transport& transport = group_.transport_for(wrapper_name, tensor.device());
      const Tensor moving = staged(tensor, tensor, transport, tensor.dtype());
      if (!moving.is_same(tensor) && group_.rank != 0) copies.emplace_back(tensor, moving);
      batches.add(transport, moving);
    }
    for (const auto& [transport, batch] : batches.all) transport->start_broadcast(batch, 0);
    for (const auto& batch : batches.all) batch.first->finish();
    for (const auto& [tensor, moving] : copies) tensor.copy_(moving);
  });
}

std::string Reducer::describe(std::string_view call, const std::vector<Tensor>& tensors) const {
  std::uint64_t hash = 0;
  const auto mix = [&](std::int64_t word) { hash = (hash ^ (hash >> 29) ^ word) * 0x9E3779B97F4A7C15 + 1; };
  std::int64_t elements = 0;
  for (const Tensor& tensor : tensors) {
    group_.check_device(wrapper_name, tensor.device());
    elements += tensor.numel();
    mix(static_cast<int>(tensor.dtype()));
    mix(static_cast<int>(tensor.device().type()));
    mix(travels_channels_last(tensor) ? 1 : 0);
    for (const std::int64_t size : tensor.shape()) mix(size);
  }
  return fmt::format("the {} of data-parallel model {} ({} tensors, {} elements, layout {:08x})", call,
                     number_, tensors.size(), elements, hash >> 32);
}

void Reducer::hook_parameters() {
  std::vector<Tensor> trained = module_.parameters();
  std::erase_if(trained, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  std::reverse(trained.begin(), trained.end());
  const auto same = [](const Tensor& a, const Tensor& b) { return a.is_same(b); };
  if (std::equal(trained.begin(), trained.end(), parameters_.begin(), parameters_.end(), same)) return;
  if (!pass_.expired()) fail(wrapper_name, "the parameters that require grad changed during backward");

  for (HookHandle& hook : hooks_) hook.remove();
  hooks_.clear();
  parameters_ = std::move(trained);
  for (std::size_t i = 0; i < parameters_.size(); ++i)
    hooks_.push_back(
        register_post_accumulate_grad_hook(parameters_[i], [this, i](const Tensor&) { on_gradient(i); }));
}

void Reducer::on_gradient(std::size_t index) {
  amp::GradScaler::share_overflows(vote_);
  if (pauses > 0) return;
  std::shared_ptr<Pass> pass = pass_.lock();
  if (!pass) {
    pass = std::make_shared<Pass>(Pass{.is_ready = std::vector<bool>(parameters_.size())});
    pass_ = pass;
    autograd::after_backward([this, pass] { finish(*pass); });
    // When one backward runs through two wrapped models, the second waits for the first to finish.
    if (!group_.is_busy) open(*pass);
  }
  if (index < pass->sent) {
    group_.give_up(
        wrapper_name,
        "a gradient grew after it had been sent; a backward inside a backward may not share parameters "
        "with the rest");
  }
  pass->is_ready[index] = true;
  if (!pass->is_open) return;
  group_.communicate(wrapper_name, [&] {
    send_ready_buckets(*pass);
    for (Transport* transport : pass->transports) transport->advance();
  });
}

void Reducer::open(Pass& pass) {
  group_.agree(wrapper_name, describe("backward", parameters_));
  for (const Tensor& parameter : parameters_) {
    Transport* transport = &group_.transport_for(wrapper_name, parameter.device());
    if (std::count(pass.transports.begin(), pass.transports.end(), transport) == 0)
      pass.transports.push_back(transport);
  }
  pass.is_open = true;
  group_.is_busy = true;
}

void Reducer::send_ready_buckets(Pass& pass) {
  while (pass.gathered < parameters_.size() && pass.is_ready[pass.gathered]) {
    pass.gathered_bytes += static_cast<double>(bytes_of(parameters_[pass.gathered++]));
    if (pass.gathered_bytes >= *options_.bucket_cap_mb * (1 << 20) || pass.gathered == parameters_.size())
      send_bucket(pass);
  }
}

void Reducer::send_bucket(Pass& pass) {
  Batches batches;
  for (; pass.sent < pass.gathered; ++pass.sent) {
    const Tensor& parameter = parameters_[pass.sent];
    if (!parameter.grad().defined()) {
      parameter.set_grad(zeros_like(parameter));
      pass.missing.push_back(pass.sent);
    }
    const Tensor grad = parameter.grad();
    count_write(grad, wrapper_name);
    Transport& transport = group_.transport_for(wrapper_name, grad.device());
    const Tensor moving = staged(grad, parameter, transport, transport.reduced_as(grad.dtype()));
    if (!moving.is_same(grad)) pass.staged.emplace_back(grad, moving);
    batches.add(transport, moving);
  }
  pass.gathered_bytes = 0;
  for (const auto& [transport, batch] : batches.all) transport->start_all_reduce(batch, ReduceOp::mean);
}

void Reducer::finish(Pass& pass) {
  if (!pass.is_open) open(pass);
  group_.communicate(wrapper_name, [&] {
    pass.is_ready.assign(parameters_.size(), true);
    send_ready_buckets(pass);

    // An optimizer treats a zero gradient and none differently, so the ranks tell each other which they had.
    std::vector<std::uint8_t> has_gradient(parameters_.size(), 1);
    for (const std::size_t index : pass.missing) has_gradient[index] = 0;
    Transport& teller = group_.transport_for(wrapper_name, Device());
    const Tensor anywhere = tensor(has_gradient, {.device = teller.device()});
    teller.start_all_reduce({anywhere}, ReduceOp::max);
    teller.finish();
    for (Transport* transport : pass.transports) transport->finish();

    for (const auto& [grad, moving] : pass.staged) grad.copy_(moving);
    if (!pass.missing.empty()) has_gradient = anywhere.to_vector<std::uint8_t>();
    for (const std::size_t index : pass.missing) {
      if (has_gradient[index] == 0) parameters_[index].set_grad({});
    }
  });
  group_.is_busy = false;
}

}  // namespace kiln::distributed
