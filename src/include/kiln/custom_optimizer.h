#pragma once

// Optimizers of your own; see docs/optimizers.md.
//
//     struct Adagrad : kiln::optim::CustomOptimizer {
//       explicit Adagrad(kiln::TensorList parameters)
//           : CustomOptimizer("Adagrad", parameters, {{"lr", 0.01}, {"eps", 1e-10}}, {{"sum"}}) {}
//
//       void update(const kiln::optim::Update& x) override {
//         const kiln::Tensor sum = x.state("sum").addcmul_(x.grad, x.grad);
//         x.parameter.sub_(x.lr * x.grad / (sum.sqrt() + x.option("eps")));
//       }
//     };

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/optim.h"

namespace kiln::optim {

struct Rule;

struct NamedOption {
  std::string name;
  double value;
};

/// A tensor that the optimizer keeps for each parameter, on its device. It is float64 for a float64
/// parameter, and float32 for any other.
struct NamedState {
  std::string name;
  /// What each element holds before the first step.
  double initial_value = 0;
  /// From the parameter's shape to the tensor's, where they differ.
  std::function<Dims(const Dims&)> shape{};
};

/// One parameter's part in a step. Its numbers are 0-dim float64 tensors on the parameter's device, so that a
/// replay reads their present values. They must not be written to.
class KILN_API Update {
 public:
  Update(const Update&) = delete;
  Update& operator=(const Update&) = delete;

  /// Of the parameter's group.
  Tensor option(std::string_view name) const;
  /// Change it in place, as you do the parameter.
  Tensor state(std::string_view name) const;

  const Tensor parameter;
  /// In the dtype of the state.
  const Tensor grad;
  const Tensor lr;
  /// The steps that this parameter has taken, with this one: 1 at first.
  const Tensor step;
  const std::size_t group;

 private:
  friend class CustomOptimizer;

  Update(const Rule& rule, std::size_t group_number, const Tensor& options, const Tensor& target,
         const Tensor& gradient, const Tensor& tally, const std::vector<Tensor>& state);

  const Rule& rule_;
  const Tensor& options_;
  const std::vector<Tensor>& state_;
};

/// The base of an optimizer that is written in tensor operations. It has all that the built-in ones have:
/// groups, `state_dict` and checkpoints, schedules, graphs and the gradient scaler.
///
/// `lr` and `option` give numbers on the host, for a branch. A graph whose capture called one of them throws
/// at a replay if that number has changed since.
class KILN_API CustomOptimizer : public Optimizer {
 public:
  /// Options that are left out have the values given to the constructor. Returns the group's number.
  std::size_t add_param_group(TensorList parameters, const std::vector<NamedOption>& options = {});

 protected:
  /// One of the options must be "lr". A saved state loads only into an optimizer of the same `name`.
  CustomOptimizer(std::string name, TensorList parameters, const std::vector<NamedOption>& options,
                  const std::vector<NamedState>& state = {});

  /// Changes one parameter that has a gradient, and its state, in place. Nothing is recorded for `backward`.
  /// It is also called in a step that is skipped, whose writes to those tensors are then undone.
  virtual void update(const Update& x) = 0;

 private:
  friend class Optimizer;

  void update_all(const Tensor& skip);
};

}  // namespace kiln::optim
