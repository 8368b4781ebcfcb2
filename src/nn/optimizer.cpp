// The methods of every optimizer, and a built-in one's step.

#include "nn/optimizer.h"

#include "autograd/history.h"
#include "kiln/custom_optimizer.h"
#include "nn/gradients.h"
#include "nn/lr_scheduler.h"

namespace kiln::optim {
namespace {

Tensor laid_out_for(const Tensor& parameter, const Tensor& tensor) {
  if (is_laid_out_for(parameter, tensor)) return tensor;
  return allocate_like(parameter, parameter.dtype()).copy_(tensor);
}

/// The updates that can share launches.
struct Batch {
  Device device;
  DType dtype;
  std::vector<KernelOperands> updates{};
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
  GroupStep(const Rule& rule, Group& group) : rule_(rule), group_(group) {
    for (Slot& slot : group.slots) {
      const Tensor gradient = slot.parameter.grad();
      if (gradient.defined()) add(slot, gradient);
    }
  }

  void run(const Tensor& skip) const {
    for (const Batch& batch : batches_) {
      launch_updates(rule_.algorithm, rule_.moments_in_use(group_.numbers), *group_.find_table(batch.device),
                     skip.defined() ? skip.to(batch.device) : Tensor(), batch.updates);
    }
    for (const auto& [parameter, dense] : with_gaps_) parameter.copy_(dense);
  }

 private:
  void add(Slot& slot, const Tensor& gradient) {
    const Tensor& parameter = slot.parameter;
    group_.prepare_step(rule_, slot, gradient);
    const ops::Write write("step", parameter, {&gradient});
    KernelOperands update{laid_out_for(parameter, parameter), laid_out_for(parameter, gradient),
                          &slot.moments, &slot.tally};
    if (!update.parameter.is_same(parameter)) with_gaps_.emplace_back(parameter, update.parameter);
    batch_for(batches_, parameter).updates.push_back(std::move(update));
  }

  const Rule& rule_;
  Group& group_;
  std::vector<Batch> batches_;
  /// Parameters that are not dense, each with the copy that is updated in its place.
  std::vector<std::pair<Tensor, Tensor>> with_gaps_;
};

}  // namespace

Optimizer::Optimizer(std::unique_ptr<State> state) : state_(std::move(state)) {}
Optimizer::Optimizer(Optimizer&& other) noexcept { *this = std::move(other); }

Optimizer::~Optimizer() {
  if (link_) link_->optimizer = nullptr;
}

Optimizer& Optimizer::operator=(Optimizer&& other) noexcept {
  if (this == &other) return *this;
  if (state_) state_->note_replaced();
  if (link_) link_->optimizer = nullptr;
  state_ = std::move(other.state_);
  link_ = std::move(other.link_);
  if (link_) link_->optimizer = this;
  return *this;
}

Optimizer::State& Optimizer::state() const {
  if (!state_) fail("Optimizer", "it has been moved from");
  return *state_;
}

void Optimizer::step() { run_step({}); }

void Optimizer::step_unless(const Tensor& skip) {
  constexpr OpName op = "step_unless";
  const TensorImpl& flag = impl(skip, op);
  if (flag.dtype != bool_ || flag.numel != 1)
    fail(op, "expected a bool tensor of one element, got {} {}", flag.dtype, flag.shape);
  run_step(skip.view(Dims{}));
}

void Optimizer::run_step(const Tensor& skip) {
  const NoGradGuard no_grad;
  state().check_moved_parameters();
  state().note_captured_step();
  if (state().rule.algorithm == Algorithm::custom) {
    auto* custom = dynamic_cast<CustomOptimizer*>(this);
    if (custom == nullptr)
      fail("step", "{} has been moved into a plain Optimizer, which lacks its update; hold it by a pointer",
           name());
    return custom->update_all(skip);
  }
  std::vector<GroupStep> steps;
  for (Group& group : state().groups) steps.emplace_back(state().rule, group);
  for (const GroupStep& step : steps) step.run(skip);
}

void Optimizer::zero_grad(bool set_to_none) const {
  for (const Group& group : state().groups) {
    for (const Slot& slot : group.slots) nn::clear_gradient(slot.parameter, set_to_none);
  }
}

std::string Optimizer::name() const { return state().rule.name; }

std::size_t Optimizer::group_count() const { return state().groups.size(); }

std::vector<Tensor> Optimizer::parameters() const { return state().parameters(); }

std::vector<Tensor> Optimizer::parameters(std::size_t group) const {
  std::vector<Tensor> result;
  for (const Slot& slot : state().group("parameters", group).slots) result.push_back(slot.parameter);
  return result;
}

double Optimizer::lr(std::size_t group) const { return state().option("lr", "lr", group); }

void Optimizer::set_lr(double lr) { state().set_option("set_lr", "lr", lr, 0, group_count() - 1); }

void Optimizer::set_lr(double lr, std::size_t group) { state().set_option("set_lr", "lr", lr, group, group); }

std::vector<std::string> Optimizer::option_names() const { return state().rule.option_names; }

double Optimizer::option(std::string_view name, std::size_t group) const {
  return state().option("option", name, group);
}

void Optimizer::set_option(std::string_view name, double value) {
  state().set_option("set_option", name, value, 0, group_count() - 1);
}

void Optimizer::set_option(std::string_view name, double value, std::size_t group) {
  state().set_option("set_option", name, value, group, group);
}

}  // namespace kiln::optim
