// An optimizer's state as named tensors; docs/nn.md lists the names.

#include "kiln/autograd.h"
#include "kiln/creation.h"
#include "nn/optimizer.h"
#include "nn/state.h"

namespace kiln::optim {
namespace {

constexpr std::int64_t format_version = 1;
constexpr OpName load_op = "load_state_dict";

std::string group_key(std::size_t group, std::string_view name) {
  return fmt::format("param_groups.{}.{}", group, name);
}

std::string slot_key(std::size_t slot, std::string_view name) {
  return fmt::format("state.{}.{}", slot, name);
}

/// Undefined tensors stand for what the state lacks.
struct SavedSlot {
  Slot* target;
  Tensor steps;
  std::array<Tensor, 2> moments{};
};

SavedSlot take_slot(nn::StateCheck& check, const Rule& rule, Slot& slot, std::size_t index) {
  SavedSlot saved{&slot, check.take(slot_key(index, "step"), {})};
  const double steps = saved.steps.defined() ? saved.steps.item<double>() : 0;
  if (!(steps >= 0 && steps < 0x1p53))
    fail(load_op, "{} must be a count, got {}", slot_key(index, "step"), steps);
  for (std::size_t i = 0; i < saved.moments.size() && !rule.moment_names[i].empty(); ++i) {
    // A parameter that has never been updated may have no moments yet.
    saved.moments[i] = check.take(slot_key(index, rule.moment_names[i]), slot.parameter.shape(), steps != 0);
  }
  return saved;
}

/// In place, because a captured step knows the addresses.
void restore(const SavedSlot& saved) {
  saved.target->tally[0].copy_(saved.steps);
  for (std::size_t i = 0; i < saved.moments.size(); ++i) {
    const Tensor& moment = saved.target->moments[i];
    if (saved.moments[i].defined()) {
      moment.copy_(saved.moments[i]);
    } else if (moment.defined()) {
      moment.zero_();
    }
  }
}

}  // namespace

NamedTensors Optimizer::state_dict() const {
  const Rule& rule = state().rule;
  std::vector<NamedTensors::Item> items;
  items.emplace_back(nn::version_name, nn::version_tensor(format_version));
  std::size_t index = 0;
  for (std::size_t g = 0; g < group_count(); ++g) {
    const Group& group = state().groups[g];
    const auto count = static_cast<std::int64_t>(group.slots.size());
    items.emplace_back(group_key(g, "params"), tensor(&count, 1, int64, {.device = Device()})[0]);
    const Tensor numbers = tensor(std::span(group.numbers), {.device = Device()});
    for (int i = 0; i < numbers.numel(); ++i)
      items.emplace_back(group_key(g, rule.option_names[i]), numbers[i]);
    for (const Slot& slot : group.slots) {
      items.emplace_back(slot_key(index, "step"), slot.tally[0]);
      for (std::size_t i = 0; i < slot.moments.size(); ++i) {
        if (slot.moments[i].defined())
          items.emplace_back(slot_key(index, rule.moment_names[i]), slot.moments[i]);
      }
      ++index;
    }
  }
  return NamedTensors(std::move(items));
}

void Optimizer::load_state_dict(const NamedTensors& saved) {
  refuse_during_capture(load_op, "load it before the capture, or between replays");
  const NoGradGuard no_grad;
  const Rule& rule = state().rule;
  nn::check_version(load_op, "the state", "an optimizer's state", saved, format_version);
  nn::StateCheck check(saved);
  check.take(std::string(nn::version_name), {});

  std::vector<Numbers> numbers(group_count());
  std::vector<SavedSlot> slots;
  for (std::size_t g = 0; g < group_count(); ++g) {
    Group& group = state().groups[g];
    const Tensor count = check.take(group_key(g, "params"), {});
    if (count.defined() && count.item<double>() != static_cast<double>(group.slots.size())) {
      fail(load_op, "group {} has {} parameters in the state, but {} in this {}", g, count.item(),
           group.slots.size(), rule.name);
    }
    for (std::size_t i = 0; i < numbers[g].size(); ++i) {
      const Tensor value = check.take(group_key(g, rule.option_names[i]), {});
      if (value.defined()) numbers[g][i] = value.item<double>();
    }
    for (Slot& slot : group.slots) slots.push_back(take_slot(check, rule, slot, slots.size()));
  }
  check.refuse_misfit(load_op, "the state", fmt::format("this {}", rule.name));
  for (const Numbers& values : numbers) rule.check(load_op, values);

  for (const SavedSlot& slot : slots)
    slot.target->make_ready(slot.moments[1].defined() ? 2 : static_cast<int>(slot.moments[0].defined()));
  for (std::size_t g = 0; g < group_count(); ++g) state().set_options(g, numbers[g]);
  for (const SavedSlot& slot : slots) restore(slot);
}

}  // namespace kiln::optim
