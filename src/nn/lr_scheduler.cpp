// What all learning-rate schedules share.

#include "nn/lr_scheduler.h"

#include <cmath>

#include "backends/capture_stream.h"
#include "io/input.h"
#include "kiln/creation.h"
#include "nn/state.h"

namespace kiln::optim {
namespace {

constexpr std::int64_t schedule_format_version = 1;
constexpr std::string_view schedule_between_replays =
    "a replay would not step a learning-rate schedule; use it between replays";

/// A group that was added later has the rate that it came with.
void extend_rates(std::vector<double>& rates, const std::vector<double>& with) {
  for (std::size_t group = rates.size(); group < with.size(); ++group) rates.push_back(with[group]);
}

}  // namespace

std::vector<double>& LRScheduler::State::add(const std::string& key, Numbers added) {
  const bool is_free = !key.empty() && key.find('.') == std::string::npos && key != nn::version_name;
  if (!is_free || numbers.contains(key))
    fail(name, "cannot register {}: a name is not empty, has no dot, and is used once", io::excerpt(key));
  return numbers.emplace(key, std::move(added)).first->second.values;
}

void LRScheduler::State::list_numbers(const std::string& prefix,
                                      std::vector<std::pair<std::string, Numbers*>>& list) {
  for (auto& [key, value] : numbers) list.emplace_back(prefix + key, &value);
  for (std::size_t i = 0; i < phases.size(); ++i)
    phases[i]->state().list_numbers(fmt::format("{}_schedulers.{}.", prefix, i), list);
}

LRScheduler::LRScheduler(Optimizer& optimizer, std::string name)
    : state_(new State{std::move(name), ScheduleLink::of(optimizer)}) {
  backend::refuse_capture(state_->name, schedule_between_replays);
  state_->last_lr = current_lrs();
}

LRScheduler::LRScheduler(LRScheduler&& other) noexcept = default;
LRScheduler::~LRScheduler() = default;

LRScheduler::State& LRScheduler::state() const {
  if (!state_) fail("LRScheduler", "it has been moved from");
  return *state_;
}

Optimizer& LRScheduler::optimizer() const {
  Optimizer* linked = state().link->optimizer;
  if (linked == nullptr) fail(state().name, "its optimizer has been destroyed, or assigned another");
  return *linked;
}

std::vector<double> LRScheduler::current_lrs() const {
  std::vector<double> rates;
  for (std::size_t group = 0; group < optimizer().group_count(); ++group)
    rates.push_back(optimizer().lr(group));
  return rates;
}

std::vector<double> LRScheduler::get_last_lr() const { return state().last_lr; }
std::vector<double> LRScheduler::base_lrs() const { return state().base_lrs; }
std::int64_t LRScheduler::last_epoch() const { return static_cast<std::int64_t>(state().last_epoch); }

double& LRScheduler::register_number(const std::string& name, double value) {
  return state().add(name, {{value}, false})[0];
}

std::vector<double>& LRScheduler::register_numbers(const std::string& name, std::vector<double> values) {
  return state().add(name, {std::move(values), true});
}

void LRScheduler::start() {
  if (std::exchange(state().is_started, true)) fail(state().name, "start() has been called already");
  extend_rates(state().link->initial_lrs, current_lrs());
  state().base_lrs = state().link->initial_lrs;
  move_to(0);
}

void LRScheduler::step() {
  if (!state().is_started) fail(state().name, "the schedule's constructor must end with start()");
  move_to(last_epoch() + 1);
}

void LRScheduler::move_to(std::int64_t epoch, bool takes_over) {
  State& self = state();
  backend::refuse_capture(self.name, schedule_between_replays);
  const std::vector<double> present = current_lrs();
  if (self.base_lrs.size() > present.size())
    fail(self.name, "it has {} base rates, but the optimizer has {} groups", self.base_lrs.size(),
         present.size());
  extend_rates(self.base_lrs, present);
  const double before = std::exchange(self.last_epoch, static_cast<double>(epoch));
  std::vector<double> rates;
  try {
    rates = takes_over ? get_takeover_lr() : get_lr();
    if (rates.size() != present.size())
      fail(self.name, "get_lr gave {} rates for {} groups", rates.size(), present.size());
    for (const double rate : rates) {
      if (!(rate >= 0) || std::isinf(rate))
        fail(self.name, "a learning rate must be finite and not negative, got {} at step {}", rate, epoch);
    }
  } catch (...) {
    self.last_epoch = before;
    throw;
  }
  for (std::size_t group = 0; group < rates.size(); ++group) optimizer().set_lr(rates[group], group);
  self.last_lr = std::move(rates);
}

NamedTensors LRScheduler::state_dict() const {
  std::vector<std::pair<std::string, State::Numbers*>> list;
  state().list_numbers("", list);
  NamedTensors saved{{std::string(nn::version_name), nn::version_tensor(schedule_format_version)}};
  for (const auto& [key, numbers] : list) {
    const Tensor values = tensor(numbers->values, {.device = Device()});
    saved.insert_or_assign(key, numbers->is_list ? values : values[0]);
  }
  return saved;
}

void LRScheduler::load_state_dict(const NamedTensors& saved) {
  constexpr OpName op = "load_state_dict";
  backend::refuse_capture(op, schedule_between_replays);
  nn::check_version(op, "the state", "a learning-rate schedule's state", saved, schedule_format_version);
  std::vector<std::pair<std::string, State::Numbers*>> list;
  state().list_numbers("", list);
  nn::StateCheck check(saved);
  check.take(std::string(nn::version_name), {});
  std::vector<std::vector<double>> loaded;
  for (const auto& [key, numbers] : list) {
    const std::int64_t length = saved.contains(key) && saved[key].defined() ? saved[key].numel() : 0;
    const Tensor values = check.take(key, numbers->is_list ? Dims{length} : Dims());
    loaded.push_back(values.defined() ? values.to_vector<double>() : std::vector<double>());
    const std::string_view own_name = std::string_view(key).substr(key.rfind('.') + 1);
    if (own_name == "last_epoch" && values.defined() &&
        !(loaded.back()[0] >= -1 && loaded.back()[0] < 0x1p53))
      fail(op, "{} must be a count, got {}", key, loaded.back()[0]);
    if (own_name == "base_lrs" && loaded.back().size() > optimizer().group_count())
      fail(op, "the state is for {} groups, but the optimizer has {}", length, optimizer().group_count());
  }
  check.refuse_misfit(op, "the state", fmt::format("this {}", state().name));
  // In place, since the schedule holds references to the numbers.
  for (std::size_t i = 0; i < list.size(); ++i)
    list[i].second->values.assign(loaded[i].begin(), loaded[i].end());
}

}  // namespace kiln::optim
