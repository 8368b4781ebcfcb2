#pragma once

// The kernels of a fused function for one kind of call, in order.

#include <memory>

#include "ops/fusion/cuts.h"
#include "ops/fusion/destinations.h"
#include "ops/fusion/joined.h"

namespace kiln::ops::fusion {

/// Stored values that one program computes.
struct Stage {
  const Program* program = nullptr;
  ClosingDims closing{};
  /// Slots, as in `Cuts`.
  std::vector<int> arguments{};
  std::vector<int> outputs{};
  /// For each output, which of the function's results it is, or -1.
  std::vector<int> results{};
  /// The outputs that later stages read.
  Mask wide = 0;
  bool is_number = false;
  bool gets_gradient = false;
  /// Set if the next stage may run in this one's kernel.
  std::unique_ptr<const Join> join{};
};

struct Plan {
  std::vector<Stage> stages;
  int slots = 0;
  int results = 0;
  bool tracks = false;
};

Plan make_plan(const Trace& trace, const CallKind& kind);

/// With `destinations`, the last kernel offers to write to them.
std::vector<Tensor> run_plan(const Plan& plan, List<Operand> inputs, Destinations* destinations);

}  // namespace kiln::ops::fusion
