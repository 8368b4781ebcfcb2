#pragma once

// Optimizers with the arithmetic of `torch.optim`:
//
//     kiln::optim::SGD optimizer(net.parameters(), {.lr = 0.1, .momentum = 0.9});
//
// A step updates many parameters with each launch. Its numbers and counts are in the device's memory, so a
// captured step can be replayed, and `set_lr` between replays takes effect.

#include <array>
#include <cstddef>
#include <memory>

#include "kiln/io.h"
#include "kiln/tensor.h"

namespace kiln::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

/// What all optimizers share. Parameters come in groups, numbered from 0, each with options of its own.
class KILN_API Optimizer {
 public:
  Optimizer(Optimizer&& other) noexcept;
  Optimizer& operator=(Optimizer&& other) noexcept;
  virtual ~Optimizer();

  /// Updates each parameter that has a gradient.
  void step();
  /// Drops the gradients, or fills them with zeros.
  void zero_grad(bool set_to_none = true) const;

  std::size_t group_count() const;
  double lr(std::size_t group = 0) const;
  /// For every group, or for one. It is ordered with the work on the current stream, and does not wait.
  void set_lr(double lr);
  void set_lr(double lr, std::size_t group);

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
  std::unique_ptr<State> state_;
};

class KILN_API SGD : public Optimizer {
 public:
  explicit SGD(TensorList parameters, const SGDOptions& options = {});

  /// Returns the group's number.
  std::size_t add_param_group(TensorList parameters, const SGDOptions& options);
  SGDOptions options(std::size_t group = 0) const;
  void set_options(const SGDOptions& options, std::size_t group = 0);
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

}  // namespace kiln::optim
