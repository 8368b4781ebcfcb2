#pragma once

#include "kiln/symbol.h"
#include "ops/fusion/dag.h"

namespace kiln {

struct SymbolNode {
  /// Its `operands` are set when the graph is written down; until then they are the nodes below.
  ops::fusion::Step step{};
  std::vector<std::shared_ptr<const SymbolNode>> operands{};
  int depth = 0;
  /// For an argument that is a captured tensor.
  Tensor captured{};
  /// For a reduction of the only operand.
  ops::fusion::Closing closing = ops::fusion::Closing::none;
  ops::fusion::ClosingDims closing_dims{};
};

}  // namespace kiln
