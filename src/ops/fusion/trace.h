#pragma once

// A whole fused function as data, with its reductions anywhere.

#include "kiln/symbol.h"
#include "ops/fusion/dag.h"

namespace kiln::ops::fusion {

struct Trace {
  struct Node {
    Step step{};
    /// For a reduction of the step's only operand.
    Closing closing = Closing::none;
    ClosingDims closing_dims{};
  };

  int parameters = 0;
  std::vector<Tensor> captured;
  /// The parameters, the captured tensors, and then each operation after its operands.
  std::vector<Node> nodes;
  std::vector<int> results;

  int inputs() const { return parameters + static_cast<int>(captured.size()); }
};

Trace trace_of(const std::vector<Symbol>& parameters, const std::vector<Symbol>& results);

/// With the casts that autocast on that device gives the eager operations.
Trace with_autocast(const Trace& trace, DeviceType type);

}  // namespace kiln::ops::fusion
