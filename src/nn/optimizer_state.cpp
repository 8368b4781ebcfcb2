// An optimizer's state as named tensors; docs/optimizers.md lists the names.

#include "backends/capture_stream.h"
#include "io/input.h"
#include "kiln/autograd.h"
#include "kiln/creation.h"
#include "nn/optimizer.h"
#include "nn/state.h"

namespace kiln::optim {
namespace {

constexpr std::int64_t format_version = 1;
constexpr OpName load_op = "load_state_dict";
constexpr std::string_view kind_prefix = "kind.";
/// Release 0.2.0 wrote the states of SGD and AdamW with no kind, and with only their first five options.
constexpr std::size_t first_options = 5;

std::string group_key(std::size_t group, std::string_view name) {
  return fmt::format("param_groups.{}.{}", group, name);
}

std::string slot_key(std::size_t slot, std::string_view name) {
  return fmt::format("state.{}.{}", slot, name);
}

/// Nothing else tells Adam's state from AdamW's.
std::string kind_key(std::string_view name) { return fmt::format("{}{}", kind_prefix, name); }

/// Empty if the state does not say.
std::string kind_of(const NamedTensors& saved) {
  for (const auto& item : saved) {
    if (item.first.starts_with(kind_prefix)) return item.first.substr(kind_prefix.size());
  }
  return {};
}

/// Undefined tensors stand for what the state lacks.
struct SavedSlot {
  Slot* target;
  Tensor steps;
  std::vector<Tensor> moments{};
};

SavedSlot take_slot(nn::StateCheck& check, const Rule& rule, const Numbers& numbers, Slot& slot,
                    std::size_t index) {
  SavedSlot saved{&slot, check.take(slot_key(index, "step"), {})};
  const double steps = saved.steps.defined() ? saved.steps.item<double>() : 0;
  if (!(steps >= 0 && steps < 0x1p53))
    fail(load_op, "{} must be a count, got {}", slot_key(index, "step"), steps);
  for (const Moment& moment : rule.moments) {
    // A parameter that has never been updated may have no moments yet.
    const bool is_required = steps != 0 && (saved.moments.empty() || moment.is_used(numbers));
    saved.moments.push_back(check.take(slot_key(index, moment.name), slot.shape_of(moment), is_required));
  }
  return saved;
}

/// In place, because a captured step knows the addresses.
void restore(const Rule& rule, const SavedSlot& saved) {
  saved.target->tally[0].copy_(saved.steps);
  for (std::size_t i = 0; i < saved.moments.size(); ++i) {
    const Tensor& moment = saved.target->moments[i];
    if (saved.moments[i].defined()) {
      moment.copy_(saved.moments[i]);
    } else if (moment.defined()) {
      moment.fill_(rule.moments[i].initial_value);
    }
  }
}

}  // namespace

NamedTensors Optimizer::state_dict() const {
  const Rule& rule = state().rule;
  std::vector<NamedTensors::Item> items;
  items.emplace_back(nn::version_name, nn::version_tensor(format_version));
  items.emplace_back(kind_key(rule.name), nn::version_tensor(1));
  std::size_t index = 0;
  for (std::size_t g = 0; g < group_count(); ++g) {
    const Group& group = state().groups[g];
    const auto count = static_cast<std::int64_t>(group.slots.size());
    items.emplace_back(group_key(g, "params"), tensor(&count, 1, int64, {.device = Device()})[0]);
    const Tensor numbers = tensor(group.numbers, {.dtype = float64, .device = Device()});
    for (int i = 0; i < numbers.numel(); ++i)
      items.emplace_back(group_key(g, rule.option_names[i]), numbers[i]);
    for (const Slot& slot : group.slots) {
      items.emplace_back(slot_key(index, "step"), slot.tally[0]);
      for (std::size_t i = 0; i < slot.moments.size(); ++i) {
        if (slot.moments[i].defined())
          items.emplace_back(slot_key(index, rule.moments[i].name), slot.moments[i]);
      }
      ++index;
    }
  }
  return NamedTensors(std::move(items));
}

void Optimizer::load_state_dict(const NamedTensors& saved) {
  backend::refuse_capture(load_op,
                          "a replay would load nothing; load it before the capture, or between replays");
  const NoGradGuard no_grad;
  const Rule& rule = state().rule;
  nn::check_version(load_op, "the state", "an optimizer's state", saved, format_version);
  nn::StateCheck check(saved);
  check.take(std::string(nn::version_name), {});
  const std::string kind = kind_of(saved);
  const bool is_early =
      kind.empty() && (rule.algorithm == Algorithm::sgd || rule.algorithm == Algorithm::adamw);
  check.take(kind_key(rule.name), {}, !is_early);

  std::vector<Numbers> numbers(group_count(), Numbers(rule.option_names.size()));
  std::vector<SavedSlot> slots;
  for (std::size_t g = 0; g < group_count(); ++g) {
    Group& group = state().groups[g];
    const Tensor count = check.take(group_key(g, "params"), {});
    if (count.defined() && count.item<double>() != static_cast<double>(group.slots.size())) {
      fail(load_op, "group {} has {} parameters in the state, but {} in this {}", g, count.item(),
           group.slots.size(), rule.name);
    }
    for (std::size_t i = 0; i < numbers[g].size(); ++i) {
      const Tensor value = check.take(group_key(g, rule.option_names[i]), {}, !is_early || i < first_options);
      if (value.defined()) numbers[g][i] = value.item<double>();
    }
    for (Slot& slot : group.slots) slots.push_back(take_slot(check, rule, numbers[g], slot, slots.size()));
  }
  check.refuse_misfit(load_op, kind.empty() ? "the state" : "the state of " + io::excerpt(kind),
                      fmt::format("this {}", rule.name));
  for (const Numbers& values : numbers) rule.check(load_op, values);

  for (const SavedSlot& slot : slots)
    slot.target->make_ready(rule, [&](std::size_t i) { return slot.moments[i].defined(); });
  for (std::size_t g = 0; g < group_count(); ++g) state().set_options(g, numbers[g]);
  for (const SavedSlot& slot : slots) restore(rule, slot);
}

}  // namespace kiln::optim
