// PyTorch's learning-rate schedules. All but LambdaLR derive a rate from the one before, so that they can be
// chained, and their operations are ordered to round as PyTorch's do.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "io/input.h"
#include "nn/lr_scheduler.h"

namespace kiln::optim {
namespace {

using Rates = std::vector<double>;

Rates rates_times(Rates rates, double factor) {
  for (double& rate : rates) rate *= factor;
  return rates;
}

double count_option(OpName op, std::string_view name, std::int64_t value, std::int64_t least) {
  if (value < least) fail(op, "{} must be at least {}, got {}", name, least, value);
  return static_cast<double>(value);
}

double real_option(OpName op, std::string_view name, double value,
                   double most = std::numeric_limits<double>::max()) {
  if (!std::isfinite(value) || value < 0) fail(op, "{} must be finite and not negative, got {}", name, value);
  if (value > most) fail(op, "{} must be at most {}, got {}", name, most, value);
  return value;
}

/// 1 for the second word, and 0 for the first.
double word_option(OpName op, std::string_view name, std::string_view word, std::string_view first,
                   std::string_view second) {
  if (word != first && word != second)
    fail(op, "{} must be {} or {}, got {}", name, first, second, io::excerpt(word));
  return word == second ? 1 : 0;
}

double count_up_to(const std::vector<double>& milestones, std::int64_t epoch) {
  return static_cast<double>(std::count_if(milestones.begin(), milestones.end(), [&](double milestone) {
    return milestone <= static_cast<double>(epoch);
  }));
}

/// What has one value for all groups, or one for each.
std::size_t place_of_group(OpName op, std::string_view name, std::size_t given, std::size_t group,
                           std::size_t groups) {
  if (given != 1 && given != groups) fail(op, "got {} {} for {} groups", given, name, groups);
  return given == 1 ? 0 : group;
}

}  // namespace

StepLR::StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma)
    : LRScheduler(optimizer, "StepLR"),
      step_size_(register_number("step_size", count_option("StepLR", "step_size", step_size, 1))),
      gamma_(register_number("gamma", real_option("StepLR", "gamma", gamma))) {
  start();
}

Rates StepLR::get_lr() {
  const auto epoch = static_cast<double>(last_epoch());
  return rates_times(current_lrs(), epoch != 0 && std::fmod(epoch, step_size_) == 0 ? gamma_ : 1);
}

MultiStepLR::MultiStepLR(Optimizer& optimizer, const std::vector<std::int64_t>& milestones, double gamma)
    : LRScheduler(optimizer, "MultiStepLR"),
      milestones_(register_numbers("milestones", {milestones.begin(), milestones.end()})),
      gamma_(register_number("gamma", real_option("MultiStepLR", "gamma", gamma))) {
  start();
}

Rates MultiStepLR::get_lr() {
  const double reached = count_up_to(milestones_, last_epoch()) - count_up_to(milestones_, last_epoch() - 1);
  return rates_times(current_lrs(), std::pow(gamma_, reached));
}

Rates MultiStepLR::get_takeover_lr() {
  return rates_times(base_lrs(), std::pow(gamma_, count_up_to(milestones_, 0)));
}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : LRScheduler(optimizer, "ExponentialLR"),
      gamma_(register_number("gamma", real_option("ExponentialLR", "gamma", gamma))) {
  start();
}

Rates ExponentialLR::get_lr() { return rates_times(current_lrs(), last_epoch() == 0 ? 1 : gamma_); }

// NOLINTNEXTLINE(readability-identifier-naming)
CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, std::int64_t T_max, double eta_min)
    : LRScheduler(optimizer, "CosineAnnealingLR"),
      t_max_(register_number("T_max", count_option("CosineAnnealingLR", "T_max", T_max, 1))),
      eta_min_(register_number("eta_min", real_option("CosineAnnealingLR", "eta_min", eta_min))) {
  start();
}

Rates CosineAnnealingLR::get_lr() {
  Rates rates = current_lrs();
  if (last_epoch() == 0) return rates;
  const auto epoch = static_cast<double>(last_epoch());
  const auto height = [&](double at) { return 1 + std::cos(std::numbers::pi * at / t_max_); };
  // After the lowest point there is no ratio to go by.
  const bool turns = std::fmod(epoch - 1 - t_max_, 2 * t_max_) == 0;
  const Rates base = base_lrs();
  for (std::size_t i = 0; i < rates.size(); ++i) {
    rates[i] = turns ? rates[i] + (base[i] - eta_min_) * (1 - std::cos(std::numbers::pi / t_max_)) / 2
                     : height(epoch) / height(epoch - 1) * (rates[i] - eta_min_) + eta_min_;
  }
  return rates;
}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : LRScheduler(optimizer, "LinearLR"),
      start_factor_(
          register_number("start_factor", real_option("LinearLR", "start_factor", options.start_factor, 1))),
      end_factor_(
          register_number("end_factor", real_option("LinearLR", "end_factor", options.end_factor, 1))),
      total_iters_(
          register_number("total_iters", count_option("LinearLR", "total_iters", options.total_iters, 0))) {
  if (start_factor_ == 0) fail("LinearLR", "start_factor must be above 0; LambdaLR can start from 0");
  start();
}

Rates LinearLR::get_lr() {
  const auto epoch = static_cast<double>(last_epoch());
  if (epoch == 0) return rates_times(current_lrs(), start_factor_);
  if (epoch > total_iters_) return current_lrs();
  const double change = end_factor_ - start_factor_;
  // The last step of a decay to 0 may round to just below it.
  return rates_times(current_lrs(),
                     std::max(1 + change / (total_iters_ * start_factor_ + (epoch - 1) * change), 0.0));
}

Rates LinearLR::get_takeover_lr() { return rates_times(base_lrs(), start_factor_); }

ConstantLR::ConstantLR(Optimizer& optimizer, const ConstantLROptions& options)
    : LRScheduler(optimizer, "ConstantLR"),
      factor_(register_number("factor", real_option("ConstantLR", "factor", options.factor, 1))),
      total_iters_(
          register_number("total_iters", count_option("ConstantLR", "total_iters", options.total_iters, 0))) {
  start();
}

Rates ConstantLR::get_lr() {
  if (last_epoch() == 0) return rates_times(current_lrs(), factor_);
  if (static_cast<double>(last_epoch()) != total_iters_) return current_lrs();
  return factor_ == 0 ? base_lrs() : rates_times(current_lrs(), 1 / factor_);
}

Rates ConstantLR::get_takeover_lr() { return rates_times(base_lrs(), total_iters_ > 0 ? factor_ : 1); }

LambdaLR::LambdaLR(Optimizer& optimizer, std::vector<Factor> lr_lambdas)
    : LRScheduler(optimizer, "LambdaLR"), factors_(std::move(lr_lambdas)) {
  if (std::any_of(factors_.begin(), factors_.end(), std::logical_not()))
    fail("LambdaLR", "a function is empty");
  start();
}

Rates LambdaLR::get_lr() {
  Rates rates = base_lrs();
  for (std::size_t i = 0; i < rates.size(); ++i)
    rates[i] *=
        factors_[place_of_group("LambdaLR", "functions", factors_.size(), i, rates.size())](last_epoch());
  return rates;
}

SequentialLR::SequentialLR(Optimizer& optimizer, const std::vector<Phase>& schedulers,
                           const std::vector<std::int64_t>& milestones)
    : LRScheduler(optimizer, "SequentialLR"),
      milestones_(register_numbers("_milestones", {milestones.begin(), milestones.end()})) {
  constexpr OpName op = "SequentialLR";
  if (schedulers.size() != milestones.size() + 1)
    fail(op, "expected one schedule more than milestones, got {} and {}", schedulers.size(),
         milestones.size());
  if (!std::is_sorted(milestones.begin(), milestones.end()) || (!milestones.empty() && milestones[0] < 0))
    fail(op, "the milestones must be in rising order, and not negative");
  std::vector<std::shared_ptr<LRScheduler>>& phases = state().phases;
  for (const Phase& phase : schedulers) {
    const LRScheduler* schedule = phase.schedule.get();
    if (schedule == nullptr || schedule->state().link != state().link || !schedule->state().is_started)
      fail(op, "schedule {} has not been started on this optimizer", phases.size());
    if (dynamic_cast<const ReduceLROnPlateau*>(schedule) != nullptr)
      fail(op, "schedule {} is a ReduceLROnPlateau, whose step needs a metric", phases.size());
    phases.push_back(phase.schedule);
  }
  // Each phase has set its first rates when it was made.
  for (const auto& phase : phases) phase->state().last_epoch = -1;
  const Rates& initial = state().link->initial_lrs;
  for (std::size_t group = 0; group < initial.size(); ++group) optimizer.set_lr(initial[group], group);
  start();
}

Rates SequentialLR::follow(bool takes_over) {
  const std::int64_t epoch = last_epoch();
  const auto index = static_cast<std::size_t>(count_up_to(milestones_, epoch));
  if (index >= state().phases.size()) fail("SequentialLR", "it has more milestones than schedules");
  LRScheduler& phase = *state().phases[index];
  if (epoch == 0) {
    phase.move_to(0, takes_over);
  } else if (index > 0 && milestones_[index - 1] == static_cast<double>(epoch)) {
    phase.move_to(0, true);
  } else {
    phase.step();
  }
  return current_lrs();
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : LRScheduler(optimizer, "ReduceLROnPlateau"),
      is_max_(register_number("mode_is_max", word_option(state().name, "mode", options.mode, "min", "max"))),
      factor_(register_number("factor", real_option(state().name, "factor", options.factor))),
      patience_(register_number("patience", count_option(state().name, "patience", options.patience, 0))),
      threshold_(register_number("threshold", real_option(state().name, "threshold", options.threshold))),
      is_relative_(
          register_number("threshold_mode_is_rel",
                          word_option(state().name, "threshold_mode", options.threshold_mode, "abs", "rel"))),
      cooldown_(register_number("cooldown", count_option(state().name, "cooldown", options.cooldown, 0))),
      eps_(register_number("eps", real_option(state().name, "eps", options.eps))),
      min_lrs_(
          register_numbers("min_lrs", options.min_lrs.empty() ? Rates{options.min_lr} : options.min_lrs)),
      best_(register_number("best", (is_max_ != 0 ? -1 : 1) * std::numeric_limits<double>::infinity())),
      num_bad_epochs_(register_number("num_bad_epochs", 0)),
      cooldown_counter_(register_number("cooldown_counter", 0)) {
  const OpName op = state().name;
  if (factor_ >= 1) fail(op, "factor must be below 1, got {}", factor_);
  place_of_group(op, "min_lrs", min_lrs_.size(), 0, optimizer.group_count());
  for (const double least : min_lrs_) real_option(op, "min_lr", least);
  // It sets no rate at first, and leaves the base rates to be taken by a later schedule.
  state().is_started = true;
  state().last_epoch = 0;
}

void ReduceLROnPlateau::step(double metric) {
  metric_ = metric;
  LRScheduler::step();
}

std::int64_t ReduceLROnPlateau::num_bad_epochs() const { return std::llround(num_bad_epochs_); }

Rates ReduceLROnPlateau::get_lr() {
  const std::optional<double> metric = std::exchange(metric_, std::nullopt);
  if (!metric) fail(state().name, "step needs the metric");
  Rates rates = current_lrs();
  place_of_group(state().name, "min_lrs", min_lrs_.size(), 0, rates.size());
  const double margin = is_max_ != 0 ? threshold_ : -threshold_;
  const double bar = is_relative_ != 0 ? best_ * (1 + margin) : best_ + margin;
  const bool is_better = is_max_ != 0 ? *metric > bar : *metric < bar;
  if (is_better) best_ = *metric;
  num_bad_epochs_ = is_better || cooldown_counter_ > 0 ? 0 : num_bad_epochs_ + 1;
  if (cooldown_counter_ > 0) --cooldown_counter_;
  if (num_bad_epochs_ <= patience_) return rates;
  cooldown_counter_ = cooldown_;
  num_bad_epochs_ = 0;
  for (std::size_t i = 0; i < rates.size(); ++i) {
    const double reduced = std::max(rates[i] * factor_, min_lrs_[min_lrs_.size() == 1 ? 0 : i]);
    if (rates[i] - reduced > eps_) rates[i] = reduced;
  }
  return rates;
}

}  // namespace kiln::optim
