// SGD and AdamW: their options, and the names of their state.

#include <cmath>

#include "nn/optimizer.h"

namespace kiln::optim {
namespace {

void check_not_negative(OpName op, std::string_view name, double value) {
  if (!std::isfinite(value) || value < 0) fail(op, "{} must be finite and not negative, got {}", name, value);
}

Numbers numbers_of(const SGDOptions& options) {
  return {options.lr, options.momentum, options.dampening, options.weight_decay,
          options.nesterov ? 1.0 : 0.0};
}

SGDOptions sgd_options(const Numbers& numbers) {
  return {numbers[0], numbers[1], numbers[2], numbers[3], numbers[4] != 0};
}

void check_sgd(OpName op, const Numbers& numbers) {
  const SGDOptions options = sgd_options(numbers);
  check_not_negative(op, "lr", options.lr);
  check_not_negative(op, "momentum", options.momentum);
  check_not_negative(op, "weight_decay", options.weight_decay);
  if (!std::isfinite(options.dampening)) fail(op, "dampening must be finite, got {}", options.dampening);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail(op, "nesterov needs momentum and no dampening, got momentum {} and dampening {}", options.momentum,
         options.dampening);
  }
}

constexpr Rule sgd_rule{
    .name = "SGD",
    .option_names = {"lr", "momentum", "dampening", "weight_decay", "nesterov"},
    .moment_names = {"momentum_buffer", ""},
    .check = check_sgd,
    .kernel =
        [](const Numbers& numbers) {
          return sgd_options(numbers).momentum == 0 ? Kernel::sgd : Kernel::sgd_momentum;
        },
};

Numbers numbers_of(const AdamWOptions& options) {
  return {options.lr, options.betas[0], options.betas[1], options.eps, options.weight_decay};
}

AdamWOptions adamw_options(const Numbers& numbers) {
  return {numbers[0], {numbers[1], numbers[2]}, numbers[3], numbers[4]};
}

void check_adamw(OpName op, const Numbers& numbers) {
  const AdamWOptions options = adamw_options(numbers);
  check_not_negative(op, "lr", options.lr);
  check_not_negative(op, "eps", options.eps);
  check_not_negative(op, "weight_decay", options.weight_decay);
  for (const double beta : options.betas) {
    if (!(beta >= 0 && beta < 1))
      fail(op, "betas must be at least 0 and below 1, got {} and {}", options.betas[0], options.betas[1]);
  }
}

constexpr Rule adamw_rule{
    .name = "AdamW",
    .option_names = {"lr", "beta1", "beta2", "eps", "weight_decay"},
    .moment_names = {"exp_avg", "exp_avg_sq"},
    .check = check_adamw,
    .kernel = [](const Numbers&) { return Kernel::adamw; },
};

}  // namespace

SGD::SGD(TensorList parameters, const SGDOptions& options) : Optimizer(std::make_unique<State>(sgd_rule)) {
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

AdamW::AdamW(TensorList parameters, const AdamWOptions& options)
    : Optimizer(std::make_unique<State>(adamw_rule)) {
  add_param_group(parameters, options);
}

std::size_t AdamW::add_param_group(TensorList parameters, const AdamWOptions& options) {
  return state().add_group(parameters, numbers_of(options));
}

AdamWOptions AdamW::options(std::size_t group) const {
  return adamw_options(state().group("options", group).numbers);
}

void AdamW::set_options(const AdamWOptions& options, std::size_t group) {
  state().set_options(group, numbers_of(options));
}

}  // namespace kiln::optim
