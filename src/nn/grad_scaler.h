#pragma once

#include <memory>
#include <vector>

#include "core/capture.h"
#include "kiln/grad_scaler.h"

namespace kiln::amp {

/// A nested class would be exported with the class around it.
class [[gnu::visibility("hidden")]] GradScaler::State : public std::enable_shared_from_this<State> {
 public:
  /// An optimizer whose gradients have been unscaled since the last update.
  struct Unscaled {
    const void* optimizer;
    Tensor has_overflowed;
    bool has_gradients;
    bool has_stepped = false;
  };

  /// The words of `growth`.
  enum Word : std::uint8_t { tracker, growth_factor, backoff_factor, growth_interval, word_count };

  /// Refuses values that make no sense, and then changes nothing.
  void set(OpName op, const GradScalerOptions& given, double clean_steps);
  /// The first call moves the state there.
  void settle_on(Device device);

  /// If this thread is capturing, has the graph refuse to replay once the scaler has been assigned another.
  void note_captured_use() const;
  /// Begins `unscale_`, `step` or `update`. See Note [Captured iterations].
  void enter(OpName op);
  /// Null if it is not among `unscaled`.
  Unscaled* find(const void* optimizer);
  Unscaled& unscale(OpName op, const void* optimizer, TensorList parameters);
  void adjust_scale();
  void end_iteration();
  bool is_shared() const;

  /// From the derivative of `scale`, so that `share_overflows` finds this scaler.
  void note_backward();

  GradScalerOptions options;
  /// These are on the CPU until `settle_on`. The scale is float32, and `growth` float64.
  Tensor scale;
  Tensor growth;
  Tensor was_skipped;
  bool is_settled = false;
  std::vector<Unscaled> unscaled;
  std::vector<std::weak_ptr<const Vote>> votes;
  /// Graphs may outlive the scaler.
  std::shared_ptr<bool> is_replaced = std::make_shared<bool>(false);

 private:
  /// The graph that captures the iteration owns this.
  struct CapturedIteration {
    const Capture* capture;
    bool has_ended = false;
  };

  bool is_captured_ = false;
  std::weak_ptr<CapturedIteration> captured_;
};

}  // namespace kiln::amp
