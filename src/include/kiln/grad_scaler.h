#pragma once

// Loss scaling, which keeps the small gradients of a float16 backward pass from rounding to zero:
//
//     kiln::amp::GradScaler scaler;
//     ...
//     scaler.scale(loss).backward();
//     scaler.unscale_(optimizer);  // only to clip or to look at the gradients
//     kiln::nn::utils::clip_grad_norm_(net.parameters(), 1.0);
//     scaler.step(optimizer);      // skipped if a gradient has overflowed
//     scaler.update();
//     optimizer.zero_grad();

#include <cstdint>
#include <functional>
#include <memory>

#include "kiln/optim.h"

namespace kiln::amp {

struct GradScalerOptions {
  double init_scale = 65536;
  /// Multiplies the scale after `growth_interval` iterations in a row without an overflow.
  double growth_factor = 2;
  /// Multiplies it after an iteration with one.
  double backoff_factor = 0.5;
  std::int64_t growth_interval = 2000;
  /// Without it, `scale` returns its argument, `step` is the optimizer's, and the rest do nothing.
  bool enabled = true;
};

/// `torch.amp.GradScaler`. Its state is on the device of the first tensor that it scales, and that device
/// decides whether a step is skipped, so the host never waits for the answer.
///
/// A `Graph` may capture `scale` alone, or all of an iteration's `unscale_`, `step` and `update` calls.
///
/// Once a scaled loss has gone back through a `DistributedDataParallel` model, and while that wrapper lives,
/// the ranks tell each other of every overflow, also in parameters outside the wrapper. They then skip the
/// same steps and keep one scale. That makes `unscale_` a collective: every rank calls it, or `step`, for the
/// same optimizers in the same order, and no graph can capture it.
class KILN_API GradScaler {
 public:
  explicit GradScaler(const GradScalerOptions& options = {});
  GradScaler(GradScaler&& other) noexcept = default;
  GradScaler& operator=(GradScaler&& other) noexcept;
  GradScaler(const GradScaler&) = delete;
  GradScaler& operator=(const GradScaler&) = delete;
  ~GradScaler() = default;

  /// `outputs` times the scale. To add up gradients, scale each of the losses, and call the rest once.
  Tensor scale(const Tensor& outputs);
  /// Divides the optimizer's gradients by the scale, and notes whether any is infinite or NaN. Call it at
  /// most once for each optimizer between updates, and before its `step`. float16 gradients are refused: keep
  /// the parameters in float32, and let autocast convert them.
  void unscale_(optim::Optimizer& optimizer);
  /// Calls `unscale_` unless that is done, and then the optimizer's step. If one of this optimizer's
  /// gradients has overflowed, its parameters, its state and its step counts stay as they are.
  void step(optim::Optimizer& optimizer);
  /// Ends the iteration, after the steps of all optimizers. The scale shrinks if any of them met an overflow,
  /// and in time grows if not. With `new_scale`, a number or a tensor of one element, it becomes that
  /// instead.
  void update(const Operand& new_scale = {});

  /// It waits for the device.
  double get_scale() const;
  /// Whether the latest iteration skipped the step of any optimizer. Ask after `step`, `update` or a replay.
  /// It waits for the device.
  bool was_step_skipped() const;
  /// The same as a 0-dim bool tensor, without waiting.
  Tensor step_skipped() const;
  bool is_enabled() const;
  /// As given or loaded.
  GradScalerOptions options() const;

  /// A copy on the CPU of `format_version`, `scale`, `growth_factor`, `backoff_factor`, `growth_interval` and
  /// `_growth_tracker`. It is empty for a scaler that is not enabled.
  NamedTensors state_dict() const;
  /// It takes effect in graphs too. A state that does not fit is an error that changes nothing.
  void load_state_dict(const NamedTensors& state);

  /// Replaces a 0-dim bool tensor by its "or" over all ranks.
  using Vote = std::function<void(const Tensor&)>;
  /// For libraries that average gradients, to call from a hook during `backward`. The scalers whose results
  /// that pass has gone through put each overflow flag to `vote` from then on, for as long as it lives.
  static void share_overflows(const std::shared_ptr<const Vote>& vote);

 private:
  class State;

  State& state() const;

  std::shared_ptr<State> state_;
};

}  // namespace kiln::amp
