#pragma once

// Learning-rate schedules, with the values of `torch.optim.lr_scheduler`. See docs/optimizers.md.
//
//     kiln::optim::CosineAnnealingLR schedule(optimizer, 1000);
//     ...
//     optimizer.step();
//     schedule.step();

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/io.h"
#include "kiln/optim.h"

namespace kiln::optim {

/// Sets the rates of an optimizer's groups. It follows an optimizer that is moved, and throws once that has
/// been destroyed or assigned to. To write one, override `get_lr` and end the constructor with `start()`.
class KILN_API LRScheduler {
 public:
  LRScheduler(LRScheduler&& other) noexcept;
  LRScheduler& operator=(LRScheduler&&) = delete;
  virtual ~LRScheduler();

  /// Moves on by one step or epoch, whichever it is called for. A graph cannot capture it, but the next
  /// replay uses the rates that it sets.
  void step();
  /// The rates that it set last, one for each group.
  std::vector<double> get_last_lr() const;
  /// The calls of `step` so far.
  std::int64_t last_epoch() const;
  /// Each group's rate from before the optimizer's first schedule.
  std::vector<double> base_lrs() const;

  /// Its position, its options and its registered numbers. The present rates are in the optimizer's state.
  NamedTensors state_dict() const;
  /// Takes the state of a schedule of the same kind. Anything else is an error that changes nothing.
  void load_state_dict(const NamedTensors& state);

 protected:
  /// Errors begin with `name`.
  explicit LRScheduler(Optimizer& optimizer, std::string name = "LRScheduler");

  /// The rates for `last_epoch()`, one for each group. A schedule that derives them from `current_lrs()` can
  /// be chained with others.
  virtual std::vector<double> get_lr() = 0;
  /// The rates with which it takes over in a `SequentialLR`. `last_epoch()` is then 0.
  virtual std::vector<double> get_takeover_lr() { return get_lr(); }
  /// Sets the rates for step 0.
  void start();

  Optimizer& optimizer() const;
  std::vector<double> current_lrs() const;
  // State that `state_dict` holds. The references stay valid when the schedule moves.
  double& register_number(const std::string& name, double value);
  std::vector<double>& register_numbers(const std::string& name, std::vector<double> values = {});

 private:
  struct State;
  friend class ReduceLROnPlateau;
  friend class SequentialLR;

  State& state() const;
  void move_to(std::int64_t epoch, bool takes_over = false);

  std::unique_ptr<State> state_;
};

/// Multiplies the rates by `gamma` every `step_size` steps.
class KILN_API StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, std::int64_t step_size, double gamma = 0.1);

 private:
  std::vector<double> get_lr() override;
  std::vector<double> get_takeover_lr() override { return base_lrs(); }

  const double& step_size_;
  const double& gamma_;
};

/// Multiplies the rates by `gamma` at each milestone.
class KILN_API MultiStepLR : public LRScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, const std::vector<std::int64_t>& milestones, double gamma = 0.1);

 private:
  std::vector<double> get_lr() override;
  std::vector<double> get_takeover_lr() override;

  const std::vector<double>& milestones_;
  const double& gamma_;
};

/// Multiplies the rates by `gamma` at every step.
class KILN_API ExponentialLR : public LRScheduler {
 public:
  ExponentialLR(Optimizer& optimizer, double gamma);

 private:
  std::vector<double> get_lr() override;
  std::vector<double> get_takeover_lr() override { return base_lrs(); }

  const double& gamma_;
};

/// Lowers the rates to `eta_min` in `T_max` steps along a cosine, which then rises again.
class KILN_API CosineAnnealingLR : public LRScheduler {
 public:
  // NOLINTNEXTLINE(readability-identifier-naming)
  CosineAnnealingLR(Optimizer& optimizer, std::int64_t T_max, double eta_min = 0);

 private:
  std::vector<double> get_lr() override;
  std::vector<double> get_takeover_lr() override { return base_lrs(); }

  const double& t_max_;
  const double& eta_min_;
};

struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  std::int64_t total_iters = 5;
};

/// Scales the rates by a factor that moves evenly from one value to another, and stays there: a warm-up, or a
/// linear decay.
class KILN_API LinearLR : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});

 private:
  std::vector<double> get_lr() override;
  std::vector<double> get_takeover_lr() override;

  const double& start_factor_;
  const double& end_factor_;
  const double& total_iters_;
};

struct ConstantLROptions {
  double factor = 1.0 / 3;
  std::int64_t total_iters = 5;
};

/// Scales the rates by a factor for the first steps.
class KILN_API ConstantLR : public LRScheduler {
 public:
  explicit ConstantLR(Optimizer& optimizer, const ConstantLROptions& options = {});

 private:
  std::vector<double> get_lr() override;
  std::vector<double> get_takeover_lr() override;

  const double& factor_;
  const double& total_iters_;
};

/// Sets each rate to its base rate times a function of the step. The functions are not part of its state.
class KILN_API LambdaLR : public LRScheduler {
 public:
  using Factor = std::function<double(std::int64_t)>;

  /// One for all groups, or one for each.
  LambdaLR(Optimizer& optimizer, Factor lr_lambda) : LambdaLR(optimizer, std::vector{std::move(lr_lambda)}) {}
  LambdaLR(Optimizer& optimizer, std::vector<Factor> lr_lambdas);

 private:
  std::vector<double> get_lr() override;

  std::vector<Factor> factors_;
};

/// Runs one schedule after another. Each takes over at its milestone, from its own step 0.
///
///     SequentialLR schedule(optimizer, {LinearLR(optimizer), CosineAnnealingLR(optimizer, 995)}, {5});
class KILN_API SequentialLR : public LRScheduler {
 public:
  /// A schedule that is moved in, or shared.
  struct Phase {
    template <std::derived_from<LRScheduler> Schedule>
    Phase(Schedule moved) : schedule(std::make_shared<Schedule>(std::move(moved))) {}
    template <std::derived_from<LRScheduler> Schedule>
    Phase(std::shared_ptr<Schedule> shared) : schedule(std::move(shared)) {}

    std::shared_ptr<LRScheduler> schedule;
  };

  SequentialLR(Optimizer& optimizer, const std::vector<Phase>& schedulers,
               const std::vector<std::int64_t>& milestones);

 private:
  std::vector<double> get_lr() override { return follow(false); }
  std::vector<double> get_takeover_lr() override { return follow(true); }
  std::vector<double> follow(bool takes_over);

  const std::vector<double>& milestones_;
};

struct ReduceLROnPlateauOptions {
  /// "min" or "max": which way the metric improves.
  std::string_view mode = "min";
  double factor = 0.1;
  /// The steps without improvement that it lets pass.
  std::int64_t patience = 10;
  /// The least change that counts as an improvement: "rel"ative to the best value, or "abs"olute.
  double threshold = 1e-4;
  std::string_view threshold_mode = "rel";
  /// The steps after a reduction that are not counted.
  std::int64_t cooldown = 0;
  double min_lr = 0;
  /// A smaller reduction is left out.
  double eps = 1e-8;
  /// One for each group, in place of `min_lr`.
  std::vector<double> min_lrs{};
};

/// Multiplies the rates by a factor when a metric has stopped improving.
class KILN_API ReduceLROnPlateau : public LRScheduler {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options = {});

  void step(double metric);
  /// Waits for the tensor's only element.
  void step(const Tensor& metric) { step(metric.item<double>()); }

  double best() const { return best_; }
  std::int64_t num_bad_epochs() const;

 private:
  std::vector<double> get_lr() override;

  const double& is_max_;
  const double& factor_;
  const double& patience_;
  const double& threshold_;
  const double& is_relative_;
  const double& cooldown_;
  const double& eps_;
  const std::vector<double>& min_lrs_;
  double& best_;
  double& num_bad_epochs_;
  double& cooldown_counter_;
  std::optional<double> metric_;
};

}  // namespace kiln::optim
