// Optimizers whose update the user writes in tensor operations.

#include <algorithm>

#include "autograd/history.h"
#include "core/promotion.h"
#include "kiln/custom_optimizer.h"
#include "launch/call.h"
#include "nn/optimizer.h"

namespace kiln::optim {
namespace {

void build_undo(launch::RecipeBuilder& builder) {
  builder.result(where(builder.value(0), builder.value(1), builder.value(2)));
}

constexpr launch::Definition undo_definition = launch::define<build_undo>("step", "undo");
const launch::Registration custom_optimizer_registration{&undo_definition};

/// Gives the tensor its earlier values back if `skip` is true.
void undo_if(const Tensor& skip, const Tensor& tensor, const Tensor& earlier) {
  const ops::Write write("step", tensor);
  launch::Call(undo_definition, tensor.device())
      .input(skip)
      .input(earlier)
      .input(tensor)
      .output(tensor)
      .map(earlier.shape());
}

/// `taken` begins with the name that `state_dict` has for something else.
void check_name(OpName op, std::string_view kind, const std::string& name,
                std::vector<std::string_view>& taken) {
  if (name.empty()) fail(op, "the name of {} is empty", kind);
  if (name == taken[0]) fail(op, "{} cannot be named '{}', which state_dict uses itself", kind, name);
  if (std::find(taken.begin(), taken.end(), name) != taken.end())
    fail(op, "'{}' is given twice as the name of {}", name, kind);
  taken.emplace_back(name);
}

Rule custom_rule(std::string name, const std::vector<NamedOption>& options,
                 const std::vector<NamedState>& state) {
  if (name.empty()) fail("CustomOptimizer", "its name is empty");
  Rule rule{std::move(name), Algorithm::custom, {}, {}};
  std::vector<std::string_view> taken{"params"};
  for (const NamedOption& option : options) {
    check_name(rule.name, "an option", option.name, taken);
    const bool is_first = option.name == "lr";
    rule.option_names.insert(is_first ? rule.option_names.begin() : rule.option_names.end(), option.name);
    rule.defaults.insert(is_first ? rule.defaults.begin() : rule.defaults.end(), option.value);
  }
  if (options.empty() || rule.option_names[0] != "lr")
    fail(rule.name, "one of the options must be 'lr', which set_lr and the schedules change");
  taken = {"step"};
  for (const NamedState& each : state) {
    check_name(rule.name, "a state", each.name, taken);
    rule.moments.push_back({each.name, -1, each.initial_value, each.shape});
  }
  return rule;
}

}  // namespace

Update::Update(const Rule& rule, std::size_t group_number, const Tensor& options, const Tensor& target,
               const Tensor& gradient, const Tensor& tally, const std::vector<Tensor>& state)
    : parameter(target),
      grad(gradient.to(compute_dtype(target.dtype()))),
      lr(options[0]),
      step(tally[0]),
      group(group_number),
      rule_(rule),
      options_(options),
      state_(state) {}

Tensor Update::option(std::string_view name) const {
  return options_[static_cast<std::int64_t>(rule_.find_option("option", name))];
}

Tensor Update::state(std::string_view name) const {
  for (std::size_t i = 0; i < state_.size(); ++i) {
    if (rule_.moments[i].name == name) return state_[i];
  }
  fail("state", "{} has no state '{}'; name it in the call of CustomOptimizer's constructor", rule_.name,
       name);
}

CustomOptimizer::CustomOptimizer(std::string name, TensorList parameters,
                                 const std::vector<NamedOption>& options,
                                 const std::vector<NamedState>& state)
    : Optimizer(std::make_unique<State>(custom_rule(std::move(name), options, state))) {
  add_param_group(parameters);
}

std::size_t CustomOptimizer::add_param_group(TensorList parameters, const std::vector<NamedOption>& options) {
  const Rule& rule = state().rule;
  Numbers numbers = rule.defaults;
  for (const NamedOption& option : options)
    numbers[rule.find_option("add_param_group", option.name)] = option.value;
  return state().add_group(parameters, numbers);
}

void CustomOptimizer::update_all(const Tensor& skip) {
  const Rule& rule = state().rule;
  // What can be refused is refused before any parameter changes.
  std::vector<std::pair<std::size_t, const Slot*>> due;
  for (std::size_t g = 0; g < group_count(); ++g) {
    Group& group = state().groups[g];
    for (Slot& slot : group.slots) {
      const Tensor gradient = slot.parameter.grad();
      if (!gradient.defined()) continue;
      group.prepare_step(rule, slot, gradient);
      due.emplace_back(g, &slot);
    }
  }

  for (const auto& [g, slot] : due) {
    const Tensor& parameter = slot->parameter;
    const Tensor& table = *state().groups[g].find_table(parameter.device());
    const Update x(rule, g, table, parameter, parameter.grad(), slot->tally, slot->moments);
    // The host cannot know whether the step is skipped, so it is always made. One parameter's copies live at
    // a time.
    std::vector<std::pair<Tensor, Tensor>> earlier;
    if (skip.defined()) {
      for (const Tensor& tensor : {parameter, x.step}) earlier.emplace_back(tensor, tensor.clone());
      for (const Tensor& tensor : slot->moments) earlier.emplace_back(tensor, tensor.clone());
    }
    x.step.add_(1);
    const auto versions = [&] { return impl(x.lr).storage->version() + impl(x.step).storage->version(); };
    const auto before = versions();
    update(x);
    if (versions() != before)
      fail("step", "{}'s update has written to an option or to the step count, which it may only read",
           rule.name);
    const Tensor flag = skip.defined() ? skip.to(parameter.device()) : Tensor();
    for (const auto& [tensor, values] : earlier) undo_if(flag, tensor, values);
  }
}

}  // namespace kiln::optim
