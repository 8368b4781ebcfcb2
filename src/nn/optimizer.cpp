#include "nn/optimizer.h"

#include <algorithm>
#include <unordered_map>

#include "autograd/history.h"
#include "core/overlap.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/graph.h"
#include "nn/gradients.h"

namespace kiln::optim {
namespace {

constexpr std::string_view between_replays = "call it between replays";

/// Whether the tensor's elements lie in the order of a dense copy of the parameter.
bool is_laid_out_for(const Tensor& parameter, const Tensor& tensor) {
  const Dims strides = strides_for("step", parameter);
  const TensorImpl& self = impl(tensor);
  for (int d = 0; d < strides.size(); ++d) {
    if (self.shape[d] != 1 && self.strides[d] != strides[d]) return false;
  }
  return true;
}

Tensor laid_out_for(const Tensor& parameter, const Tensor& tensor) {
  if (is_laid_out_for(parameter, tensor)) return tensor;
  return allocate_like(parameter, parameter.dtype()).copy_(tensor);
}

bool suits(const Tensor& parameter, const Tensor& moment) {
  return moment.defined() && moment.shape() == parameter.shape() && moment.device() == parameter.device() &&
         moment.dtype() == compute_dtype(parameter.dtype()) && is_laid_out_for(parameter, moment);
}

/// The updates of one launch run side by side, so no two may share an element.
void check_apart(OpName op, const std::vector<Group>& groups, TensorList parameters) {
  std::unordered_multimap<const Storage*, const TensorImpl*> seen;
  for (const Group& group : groups) {
    for (const Slot& slot : group.slots) seen.emplace(impl(slot.parameter).storage, &impl(slot.parameter));
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const TensorImpl& self = impl(parameters[i]);
    if (overlaps_itself(self))
      fail(op, "elements of parameter {} (shape {}, strides {}) overlap in memory", i, self.shape,
           self.strides);
    const auto [first, last] = seen.equal_range(self.storage);
    if (std::any_of(first, last,
                    [&](const auto& item) { return item.second == &self || overlap(*item.second, self); }))
      fail(op, "parameter {} (shape {}) is, or overlaps, one that was already given", i, self.shape);
    seen.emplace(self.storage, &self);
  }
}

void check_new_parameters(OpName op, const std::vector<Group>& groups, TensorList parameters) {
  // A later group may be what a filter has left, but an optimizer of nothing is a mistake.
  if (parameters.empty() && groups.empty()) fail(op, "the list of parameters is empty");
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].defined()) fail(op, "parameter {} is undefined", i);
    if (!parameters[i].is_floating_point())
      fail(op, "parameter {} must be floating-point, got {}", i, parameters[i].dtype());
    if (!parameters[i].is_leaf())
      fail(op, "parameter {} is the result of {} and not a leaf, so it gets no gradient", i,
           parameters[i].grad_fn_name());
  }
  check_apart(op, groups, parameters);
}

/// Early, so that a step takes no memory and the state does not lie among the activations.
void make_ready(const Rule& rule, Group& group) {
  for (Slot& slot : group.slots) {
    group.add_table(slot.parameter.device());
    slot.make_ready(slot.parameter.requires_grad() ? moment_count(rule.kernel(group.numbers)) : 0);
  }
}

/// The updates that can share launches.
struct Batch {
  Device device;
  DType dtype;
  std::vector<Update> updates{};
};

Batch& batch_for(std::vector<Batch>& batches, const Tensor& parameter) {
  for (Batch& batch : batches) {
    if (batch.device == parameter.device() && batch.dtype == parameter.dtype()) return batch;
  }
  return batches.emplace_back(Batch{parameter.device(), parameter.dtype()});
}

/// A step whose checks and allocations are all done before any parameter changes.
class GroupStep {
 public:
  GroupStep(const Rule& rule, Group& group) : group_(group), kernel_(rule.kernel(group.numbers)) {
    for (Slot& slot : group.slots) {
      const Tensor gradient = slot.parameter.grad();
      if (gradient.defined()) add(slot, gradient);
    }
  }

  void run() const {
    for (const Batch& batch : batches_)
      launch_updates(kernel_, *group_.find_table(batch.device), batch.updates);
    for (const auto& [parameter, dense] : with_gaps_) parameter.copy_(dense);
  }

 private:
  void add(Slot& slot, const Tensor& gradient) {
    const Tensor& parameter = slot.parameter;
    if (!slot.is_ready(moment_count(kernel_)) || group_.find_table(parameter.device()) == nullptr) {
      // A replay must not make the state anew.
      const NoCaptureGuard at_once;
      slot.make_ready(moment_count(kernel_));
      group_.add_table(parameter.device());
    }
    const ops::Write write("step", parameter, {&gradient});
    Update update{laid_out_for(parameter, parameter), laid_out_for(parameter, gradient), &slot.moments,
                  &slot.tally};
    if (!update.parameter.is_same(parameter)) with_gaps_.emplace_back(parameter, update.parameter);
    batch_for(batches_, parameter).updates.push_back(std::move(update));
  }

  Group& group_;
  Kernel kernel_;
  std::vector<Batch> batches_;
  /// Parameters that are not dense, each with the copy that is updated in its place.
  std::vector<std::pair<Tensor, Tensor>> with_gaps_;
};

}  // namespace

void refuse_during_capture(OpName op, std::string_view advice) {
  if (is_capturing()) fail(op, "this cannot be captured in a graph; {}", advice);
}

bool Slot::is_ready(int moment_count) const {
  return tally.defined() && tally.device() == parameter.device() &&
         std::all_of(moments.begin(), moments.begin() + moment_count,
                     [this](const Tensor& moment) { return suits(parameter, moment); });
}

void Slot::make_ready(int moment_count) {
  const Device device = parameter.device();
  tally = tally.defined() ? tally.to(device) : zeros(tally_words, {.dtype = float64, .device = device});
  for (int i = 0; i < 2; ++i) {
    Tensor& moment = moments[i];
    if (moment.defined() ? suits(parameter, moment) : i >= moment_count) continue;
    if (moment.defined() && moment.shape() != parameter.shape()) {
      if (tally[0].item<double>() != 0) {
        fail("step",
             "a parameter has been given shape {}, but its moving averages have shape {}; make a new "
             "optimizer",
             parameter.shape(), moment.shape());
      }
      moment = Tensor();
    }
    const Tensor fresh = allocate_like(parameter, compute_dtype(parameter.dtype()));
    moment = moment.defined() ? fresh.copy_(moment) : fresh.zero_();
  }
}

const Tensor* Group::find_table(Device device) const {
  for (const Tensor& table : tables) {
    if (table.device() == device) return &table;
  }
  return nullptr;
}

void Group::add_table(Device device) {
  if (find_table(device) == nullptr) tables.push_back(tensor(std::span(numbers), {.device = device}));
}

void Group::set_numbers(const Numbers& values) {
  // A fill takes its number along as a launch argument, where a copy from the host would wait for the GPU.
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == numbers[i]) continue;
    for (const Tensor& table : tables) table[static_cast<std::int64_t>(i)].fill_(values[i]);
    numbers[i] = values[i];
  }
}

std::size_t Optimizer::State::add_group(TensorList parameters, const Numbers& numbers) {
  refuse_during_capture(rule.name, "make the optimizer and its groups first");
  rule.check(rule.name, numbers);
  check_new_parameters(rule.name, groups, parameters);
  Group added{numbers};
  for (const Tensor& parameter : parameters) added.slots.push_back({parameter});
  make_ready(rule, added);
  groups.push_back(std::move(added));
  return groups.size() - 1;
}

void Optimizer::State::check_moved_parameters() {
  const auto memory_of = [](const Slot& slot) {
    const TensorImpl& self = impl(slot.parameter);
    return std::pair<const char*, std::int64_t>(self.data(), self.numel);
  };
  const auto has_moved = [&](const Group& group) {
    return std::any_of(group.slots.begin(), group.slots.end(),
                       [&](const Slot& slot) { return slot.checked_memory != memory_of(slot); });
  };
  if (std::none_of(groups.begin(), groups.end(), has_moved)) return;
  std::vector<Tensor> parameters;
  for (const Group& group : groups) {
    for (const Slot& slot : group.slots) parameters.push_back(slot.parameter);
  }
  check_apart("step", {}, parameters);
  for (Group& group : groups) {
    for (Slot& slot : group.slots) slot.checked_memory = memory_of(slot);
  }
}

Group& Optimizer::State::group(OpName op, std::size_t index) {
  if (index >= groups.size()) fail(op, "there is no group {}; the optimizer has {}", index, groups.size());
  return groups[index];
}

void Optimizer::State::set_options(std::size_t index, const Numbers& numbers) {
  constexpr OpName op = "set_options";
  refuse_during_capture(op, between_replays);
  Group& changed = group(op, index);
  rule.check(op, numbers);
  changed.set_numbers(numbers);
  make_ready(rule, changed);
}

Optimizer::Optimizer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

Optimizer& Optimizer::operator=(Optimizer&& other) noexcept {
  if (state_ && this != &other) state_->note_replaced();
  state_ = std::move(other.state_);
  return *this;
}

Optimizer::State& Optimizer::state() const {
  if (!state_) fail("Optimizer", "it has been moved from");
  return *state_;
}

void Optimizer::step() {
  const NoGradGuard no_grad;
  state().check_moved_parameters();
  state().note_captured_step();
  std::vector<GroupStep> steps;
  for (Group& group : state().groups) steps.emplace_back(state().rule, group);
  for (const GroupStep& step : steps) step.run();
}

void Optimizer::zero_grad(bool set_to_none) const {
  for (const Group& group : state().groups) {
    for (const Slot& slot : group.slots) nn::clear_gradient(slot.parameter, set_to_none);
  }
}

std::size_t Optimizer::group_count() const { return state().groups.size(); }

double Optimizer::lr(std::size_t group) const { return state().group("lr", group).numbers[0]; }

void Optimizer::set_lr(double lr) {
  for (std::size_t group = 0; group < group_count(); ++group) set_lr(lr, group);
}

void Optimizer::set_lr(double lr, std::size_t group) {
  constexpr OpName op = "set_lr";
  refuse_during_capture(op, between_replays);
  Group& changed = state().group(op, group);
  Numbers numbers = changed.numbers;
  numbers[0] = lr;
  state().rule.check(op, numbers);
  changed.set_numbers(numbers);
}

}  // namespace kiln::optim
