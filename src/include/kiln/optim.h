#pragma once

// Optimizers with the arithmetic of `torch.optim`; see docs/optimizers.md.
//
//     kiln::optim::SGD optimizer(net.parameters(), {.lr = 0.1, .momentum = 0.9});
//
// A step updates many parameters with each launch. Its numbers and counts are in the device's memory, so a
// captured step can be replayed, and `set_lr` between replays takes effect.

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/io.h"
#include "kiln/tensor.h"

namespace kiln::amp {
class GradScaler;
}

namespace kiln::optim {

struct ScheduleLink;

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};

/// What all optimizers share. Parameters come in groups, numbered from 0, each with options of its own. To
/// write an optimizer, derive from `CustomOptimizer`.
class KILN_API Optimizer {
 public:
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Updates each parameter that has a gradient.
  void step();
  /// The same, unless `skip`, a bool tensor of one element, is true. Then no parameter, state or step count
  /// changes. The device decides, so the host does not wait, and each replay of a graph decides anew.
  void step_unless(const Tensor& skip);
  /// Drops the gradients, or fills them with zeros.
  void zero_grad(bool set_to_none = true) const;

  /// Such as "AdamW".
  std::string name() const;
  std::size_t group_count() const;
  /// Those of every group, or of one.
  std::vector<Tensor> parameters() const;
  std::vector<Tensor> parameters(std::size_t group) const;

  double lr(std::size_t group = 0) const;
  /// For every group, or for one. It is ordered with the work on the current stream, and does not wait.
  void set_lr(double lr);
  void set_lr(double lr, std::size_t group);

  /// Any option as a number, under its name in `state_dict`: `betas` are "beta1" and "beta2", and a flag is 0
  /// or 1. The first name is "lr".
  std::vector<std::string> option_names() const;
  double option(std::string_view name, std::size_t group = 0) const;
  /// For every group, or for one.
  void set_option(std::string_view name, double value);
  void set_option(std::string_view name, double value, std::size_t group);

  /// The options, step counts and moving averages. The averages share the optimizer's memory.
  NamedTensors state_dict() const;
  /// Takes the state of an optimizer of the same kind whose parameters had the same shapes, in the same
  /// groups. Anything else is an error that changes nothing.
  void load_state_dict(const NamedTensors& state);

 protected:
  class State;

  explicit Optimizer(std::unique_ptr<State> state);
  State& state() const;

 private:
  friend class amp::GradScaler;
  friend struct ScheduleLink;

  /// `skip` may be undefined.
  void run_step(const Tensor& skip);

  std::unique_ptr<State> state_;
  /// Null until a learning-rate schedule is made.
  std::shared_ptr<ScheduleLink> link_;
};

class KILN_API SGD : public Optimizer {
 public:
  explicit SGD(TensorList parameters, const SGDOptions& options = {});

  /// Returns the group's number.
  std::size_t add_param_group(TensorList parameters, const SGDOptions& options);
  SGDOptions options(std::size_t group = 0) const;
  void set_options(const SGDOptions& options, std::size_t group = 0);
};

/// Its weight decay is added to the gradient.
class KILN_API Adam : public Optimizer {
 public:
  explicit Adam(TensorList parameters, const AdamOptions& options = {});

  /// Returns the group's number.
  std::size_t add_param_group(TensorList parameters, const AdamOptions& options);
  AdamOptions options(std::size_t group = 0) const;
  void set_options(const AdamOptions& options, std::size_t group = 0);
};

/// Adam with weight decay that is applied to the parameter, and not added to its gradient.
class KILN_API AdamW : public Optimizer {
 public:
  explicit AdamW(TensorList parameters, const AdamWOptions& options = {});

  /// Returns the group's number.
  std::size_t add_param_group(TensorList parameters, const AdamWOptions& options);
  AdamWOptions options(std::size_t group = 0) const;
  void set_options(const AdamWOptions& options, std::size_t group = 0);
};

class KILN_API RMSprop : public Optimizer {
 public:
  explicit RMSprop(TensorList parameters, const RMSpropOptions& options = {});

  /// Returns the group's number.
  std::size_t add_param_group(TensorList parameters, const RMSpropOptions& options);
  RMSpropOptions options(std::size_t group = 0) const;
  void set_options(const RMSpropOptions& options, std::size_t group = 0);
};

}  // namespace kiln::optim
