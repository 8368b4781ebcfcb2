#pragma once

#include <vector>

#include "interpreter.h"
#include "kiln/creation.h"

namespace kiln::repl {

/// A place to run statements that leaves no mark: it has copies of the variables, with their strides, offsets
/// and aliasing, and it puts back the random state, the grad mode and the default device.
class Rehearsal {
 public:
  Rehearsal(Interpreter& original, std::vector<NodePtr> statements);
  ~Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  /// Runs the statements once, without waiting for the devices, and returns the last one's value.
  Value run();
  void wait() const { interpreter_.synchronize_devices(); }
  bool has_tracked_model() const { return interpreter_.has_tracked_model(); }

 private:
  std::vector<NodePtr> statements_;
  Interpreter interpreter_;
  RngState random_state_;
  bool grad_enabled_;
  Device default_device_;
};

}  // namespace kiln::repl
