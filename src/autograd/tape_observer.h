#pragma once

#include "autograd/tape.h"
#include "core/use_observer.h"

namespace kiln::autograd {

/// What every `UseObserver` is: one that also hears of the tape.
class TapeObserver : public UseObserver {
 public:
  static TapeObserver* active() { return static_cast<TapeObserver*>(UseObserver::active()); }

  /// The node has saved its tensors, of which it has at least one.
  virtual void note_saved(const std::shared_ptr<Node>& node) = 0;
  /// Before the target changes. It may refuse the write.
  virtual void note_write(OpName op, const Tensor& target, bool is_recorded) = 0;

 protected:
  ~TapeObserver() = default;
};

}  // namespace kiln::autograd
