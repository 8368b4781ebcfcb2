// The built-in optimizers: their options, and the names of their state.

#include <algorithm>
#include <cmath>

#include "nn/optimizer.h"

namespace kiln::optim {
namespace {

double number_of(bool flag) { return flag ? 1 : 0; }

Numbers numbers_of(const SGDOptions& options) {
  return {options.lr,
          options.momentum,
          options.dampening,
          options.weight_decay,
          number_of(options.nesterov),
          number_of(options.maximize)};
}

SGDOptions sgd_options(const Numbers& n) { return {n[0], n[1], n[2], n[3], n[4] != 0, n[5] != 0}; }

Rule sgd_rule() {
  return {"SGD",
          Algorithm::sgd,
          {"lr", "momentum", "dampening", "weight_decay", "nesterov", "maximize"},
          {{"momentum_buffer", 1}}};
}

template <class Options>
Numbers adam_numbers(const Options& options) {
  return {options.lr,           options.betas[0],           options.betas[1],           options.eps,
          options.weight_decay, number_of(options.amsgrad), number_of(options.maximize)};
}

template <class Options>
Options adam_options(const Numbers& n) {
  return {n[0], {n[1], n[2]}, n[3], n[4], n[5] != 0, n[6] != 0};
}

Rule adam_rule(Algorithm algorithm) {
  return {algorithm == Algorithm::adam ? "Adam" : "AdamW",
          algorithm,
          {"lr", "beta1", "beta2", "eps", "weight_decay", "amsgrad", "maximize"},
          {{"exp_avg"}, {"exp_avg_sq"}, {"max_exp_avg_sq", 5}}};
}

Numbers numbers_of(const RMSpropOptions& options) {
  return {options.lr,
          options.alpha,
          options.eps,
          options.weight_decay,
          options.momentum,
          number_of(options.centered),
          number_of(options.maximize)};
}

RMSpropOptions rmsprop_options(const Numbers& n) {
  return {n[0], n[1], n[2], n[3], n[4], n[5] != 0, n[6] != 0};
}

Rule rmsprop_rule() {
  return {"RMSprop",
          Algorithm::rmsprop,
          {"lr", "alpha", "eps", "weight_decay", "momentum", "centered", "maximize"},
          {{"square_avg"}, {"momentum_buffer", 4}, {"grad_avg", 5}}};
}

}  // namespace

std::size_t Rule::find_option(OpName op, std::string_view option) const {
  const auto found = std::find(option_names.begin(), option_names.end(), option);
  if (found != option_names.end()) return found - option_names.begin();
  std::string all;
  for (const std::string& each : option_names) all.append(all.empty() ? "" : ", ").append(each);
  fail(op, "{} has no option '{}'; it has {}", name, option, all);
}

MomentSet Rule::moments_in_use(const Numbers& numbers) const {
  MomentSet set = 0;
  for (std::size_t i = 0; i < moments.size(); ++i) set |= moments[i].is_used(numbers) ? 1U << i : 0;
  return set;
}

void Rule::check(OpName op, const Numbers& numbers) const {
  const bool is_adam = algorithm == Algorithm::adam || algorithm == Algorithm::adamw;
  if (is_adam && !(numbers[1] >= 0 && numbers[1] < 1 && numbers[2] >= 0 && numbers[2] < 1))
    fail(op, "betas must be at least 0 and below 1, got {} and {}", numbers[1], numbers[2]);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::string& option = option_names[i];
    const double value = numbers[i];
    if (algorithm == Algorithm::custom && i != 0) {
      if (std::isnan(value)) fail(op, "{} must be a number, got {}", option, value);
    } else if (option == "dampening") {
      if (!std::isfinite(value)) fail(op, "dampening must be finite, got {}", value);
    } else if (!std::isfinite(value) || value < 0) {
      fail(op, "{} must be finite and not negative, got {}", option, value);
    }
  }
  if (algorithm != Algorithm::sgd) return;
  const SGDOptions options = sgd_options(numbers);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail(op, "nesterov needs momentum and no dampening, got momentum {} and dampening {}", options.momentum,
         options.dampening);
  }
}

SGD::SGD(TensorList parameters, const SGDOptions& options) : Optimizer(std::make_unique<State>(sgd_rule())) {
  add_param_group(parameters, options);
}

std::size_t SGD::add_param_group(TensorList parameters, const SGDOptions& options) {
  return state().add_group(parameters, numbers_of(options));
}

SGDOptions SGD::options(std::size_t group) const {
  return sgd_options(state().group("options", group).numbers);
}

void SGD::set_options(const SGDOptions& options, std::size_t group) {
  state().set_options(group, numbers_of(options));
}

Adam::Adam(TensorList parameters, const AdamOptions& options)
    : Optimizer(std::make_unique<State>(adam_rule(Algorithm::adam))) {
  add_param_group(parameters, options);
}

std::size_t Adam::add_param_group(TensorList parameters, const AdamOptions& options) {
  return state().add_group(parameters, adam_numbers(options));
}

AdamOptions Adam::options(std::size_t group) const {
  return adam_options<AdamOptions>(state().group("options", group).numbers);
}

void Adam::set_options(const AdamOptions& options, std::size_t group) {
  state().set_options(group, adam_numbers(options));
}

AdamW::AdamW(TensorList parameters, const AdamWOptions& options)
    : Optimizer(std::make_unique<State>(adam_rule(Algorithm::adamw))) {
  add_param_group(parameters, options);
}

std::size_t AdamW::add_param_group(TensorList parameters, const AdamWOptions& options) {
  return state().add_group(parameters, adam_numbers(options));
}

AdamWOptions AdamW::options(std::size_t group) const {
  return adam_options<AdamWOptions>(state().group("options", group).numbers);
}

void AdamW::set_options(const AdamWOptions& options, std::size_t group) {
  state().set_options(group, adam_numbers(options));
}

RMSprop::RMSprop(TensorList parameters, const RMSpropOptions& options)
    : Optimizer(std::make_unique<State>(rmsprop_rule())) {
  add_param_group(parameters, options);
}

std::size_t RMSprop::add_param_group(TensorList parameters, const RMSpropOptions& options) {
  return state().add_group(parameters, numbers_of(options));
}

RMSpropOptions RMSprop::options(std::size_t group) const {
  return rmsprop_options(state().group("options", group).numbers);
}

void RMSprop::set_options(const RMSpropOptions& options, std::size_t group) {
  state().set_options(group, numbers_of(options));
}

}  // namespace kiln::optim
