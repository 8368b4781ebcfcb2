// An optimizer's groups: their parameters, their options, and the state that they keep.

#include <algorithm>

#include "backends/capture_stream.h"
#include "core/overlap.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/graph.h"
#include "nn/gradients.h"
#include "nn/optimizer.h"

namespace kiln::optim {
namespace {

constexpr std::string_view between_replays = "a replay would not change an option; call it between replays";

bool suits(const Slot& slot, const Moment& kind, const Tensor& moment) {
  const Tensor& parameter = slot.parameter;
  return moment.defined() && moment.shape() == slot.shape_of(kind) && moment.device() == parameter.device() &&
         moment.dtype() == compute_dtype(parameter.dtype()) &&
         (kind.shape || is_laid_out_for(parameter, moment));
}

/// The updates of one launch run side by side, so no two may share an element. Errors count from `first_new`.
void check_apart(OpName op, TensorList parameters, std::size_t first_new) {
  for (std::size_t i = first_new; i < parameters.size(); ++i) {
    const TensorImpl& self = impl(parameters[i]);
    if (overlaps_itself(self))
      fail(op, "elements of parameter {} (shape {}, strides {}) overlap in memory", i - first_new, self.shape,
           self.strides);
  }
  if (const auto i = nn::find_overlap(parameters, first_new))
    fail(op, "parameter {} (shape {}) is, or overlaps, one that was already given", *i - first_new,
         parameters[*i].shape());
}

void check_trainable(OpName op, TensorList parameters) {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].defined()) fail(op, "parameter {} is undefined", i);
    if (!parameters[i].is_floating_point())
      fail(op, "parameter {} must be floating-point, got {}", i, parameters[i].dtype());
    if (!parameters[i].is_leaf())
      fail(op, "parameter {} is the result of {} and not a leaf, so it gets no gradient", i,
           parameters[i].grad_fn_name());
  }
}

}  // namespace

bool is_laid_out_for(const Tensor& parameter, const Tensor& tensor) {
  const Dims strides = strides_for("step", parameter);
  const TensorImpl& self = impl(tensor);
  for (int d = 0; d < strides.size(); ++d) {
    if (self.shape[d] != 1 && self.strides[d] != strides[d]) return false;
  }
  return true;
}

Dims Slot::shape_of(const Moment& moment) const {
  return moment.shape ? moment.shape(parameter.shape()) : parameter.shape();
}

void Slot::make_ready(const Rule& rule, const std::function<bool(std::size_t)>& wants_moment) {
  const Device device = parameter.device();
  tally = tally.defined() ? tally.to(device) : zeros(tally_words, {.dtype = float64, .device = device});
  for (std::size_t i = 0; i < moments.size(); ++i) {
    const Moment& kind = rule.moments[i];
    Tensor& moment = moments[i];
    if (moment.defined() ? suits(*this, kind, moment) : !wants_moment(i)) continue;
    const Dims shape = shape_of(kind);
    if (moment.defined() && moment.shape() != shape) {
      if (tally[0].item<double>() != 0) {
        fail("step", "a parameter has been given shape {}, but its {} has shape {}; make a new optimizer",
             parameter.shape(), kind.name, moment.shape());
      }
      moment = Tensor();
    }
    const DType dtype = compute_dtype(parameter.dtype());
    const Tensor fresh =
        kind.shape ? allocate(rule.name, shape, dtype, device) : allocate_like(parameter, dtype);
    moment = moment.defined() ? fresh.copy_(moment) : fresh.fill_(kind.initial_value);
  }
}

const Tensor* Group::find_table(Device device) const {
  for (const Tensor& table : tables) {
    if (table.device() == device) return &table;
  }
  return nullptr;
}

void Group::add_table(Device device) {
  if (find_table(device) == nullptr) tables.push_back(tensor(numbers, {.dtype = float64, .device = device}));
}

void Group::set_numbers(const Numbers& values) {
  // A fill takes its number along as a launch argument, where a copy from the host would wait for the GPU.
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] == numbers[i]) continue;
    for (const Tensor& table : tables) table[static_cast<std::int64_t>(i)].fill_(values[i]);
    numbers[i] = values[i];
  }
}

void Group::make_ready(const Rule& rule) {
  for (Slot& slot : slots) {
    add_table(slot.parameter.device());
    // One that has been frozen since it got its state keeps a whole state.
    const bool has_state =
        slot.parameter.requires_grad() || (!slot.moments.empty() && slot.moments[0].defined());
    slot.make_ready(rule, [&](std::size_t i) { return has_state && rule.moments[i].is_used(numbers); });
  }
}

void Group::prepare_step(const Rule& rule, Slot& slot, const Tensor& gradient) {
  const TensorImpl& own = impl(slot.parameter);
  const Device device = own.device;
  // `set_grad` has checked it, but `set_data` or `t_` may have changed it since.
  if (const TensorImpl& given = impl(gradient);
      given.shape != own.shape || given.dtype != own.dtype || given.device != device) {
    fail("step", "a gradient is {} {} on {} but its parameter is {} {} on {}", given.dtype, given.shape,
         given.device, own.dtype, own.shape, device);
  }
  const auto is_used = [&](std::size_t i) { return rule.moments[i].is_used(numbers); };
  bool is_ready = slot.tally.device() == device && find_table(device) != nullptr;
  for (std::size_t i = 0; i < slot.moments.size(); ++i)
    is_ready = is_ready && (!is_used(i) || suits(slot, rule.moments[i], slot.moments[i]));
  if (is_ready) return;
  // A replay must not make the state anew.
  const NoCaptureGuard at_once;
  slot.make_ready(rule, is_used);
  add_table(device);
}

std::size_t Optimizer::State::add_group(TensorList added, const Numbers& numbers) {
  backend::refuse_capture(rule.name, "a replay would add no group; make the optimizer and its groups first");
  rule.check(rule.name, numbers);
  // A later group may be what a filter has left, but an optimizer of nothing is a mistake.
  if (added.empty() && groups.empty()) fail(rule.name, "the list of parameters is empty");
  check_trainable(rule.name, added);
  std::vector<Tensor> all = parameters();
  all.insert(all.end(), added.begin(), added.end());
  check_apart(rule.name, all, all.size() - added.size());

  Group fresh{numbers};
  for (const Tensor& parameter : added)
    fresh.slots.push_back({parameter, std::vector<Tensor>(rule.moments.size())});
  fresh.make_ready(rule);
  groups.push_back(std::move(fresh));
  return groups.size() - 1;
}

std::vector<Tensor> Optimizer::State::parameters() const {
  std::vector<Tensor> all;
  for (const Group& group : groups) {
    for (const Slot& slot : group.slots) all.push_back(slot.parameter);
  }
  return all;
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
  check_apart("step", parameters(), 0);
  for (Group& group : groups) {
    for (Slot& slot : group.slots) slot.checked_memory = memory_of(slot);
  }
}

Group& Optimizer::State::group(OpName op, std::size_t index) {
  if (index >= groups.size()) fail(op, "there is no group {}; the optimizer has {}", index, groups.size());
  return groups[index];
}

double Optimizer::State::option(OpName op, std::string_view name, std::size_t index) {
  const std::size_t place = rule.find_option(op, name);
  const double value = group(op, index).numbers[place];
  note_captured_read(index, place);
  return value;
}

void Optimizer::State::set_option(OpName op, std::string_view name, double value, std::size_t first,
                                  std::size_t last) {
  backend::refuse_capture(op, between_replays);
  const std::size_t place = rule.find_option(op, name);
  const auto changed = [&](std::size_t index) {
    Numbers numbers = group(op, index).numbers;
    numbers[place] = value;
    return numbers;
  };
  for (std::size_t index = first; index <= last; ++index) rule.check(op, changed(index));
  for (std::size_t index = first; index <= last; ++index) {
    Group& own = groups[index];
    const bool was_off = own.numbers[place] == 0;
    own.set_numbers(changed(index));
    // The option may have turned a moment on.
    if (was_off && place != 0) own.make_ready(rule);
  }
}

void Optimizer::State::set_options(std::size_t index, const Numbers& numbers) {
  constexpr OpName op = "set_options";
  backend::refuse_capture(op, between_replays);
  Group& changed = group(op, index);
  rule.check(op, numbers);
  changed.set_numbers(numbers);
  changed.make_ready(rule);
}

}  // namespace kiln::optim
