#pragma once

#include "ops/elementwise/operands.h"
#include "ops/fusion/dag.h"

namespace kiln::ops::fusion {

/// The dimensions of a closing reduction. They are launch arguments, not a part of the graph.
struct ClosingDims {
  Dims dims;
  bool keepdim = false;

  friend bool operator==(const ClosingDims&, const ClosingDims&) = default;
};

/// A graph that runs as one kernel. Get it from `interned`.
class Program {
 public:
  explicit Program(std::string_view text);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const launch::Definition& forward() const { return forward_; }
  const launch::Definition& backward() const { return backward_; }

  /// Every result has the shape that the arguments broadcast to, less the closing reduction. Only sums and
  /// means have a derivative here.
  std::vector<Tensor> run(List<Operand> arguments, const ClosingDims& closing) const;

 private:
  struct Typing;

  const Typing& typing_for(List<Operand> arguments) const;
  std::unique_ptr<Typing> make_typing(std::span<const OperandType> arguments) const;

  std::string text_;
  std::string digest_;
  Graph graph_;
  launch::Definition forward_;
  launch::Definition backward_;
  /// The argument types seen so far: a list that only grows at the front, so that reading it takes no lock.
  mutable std::atomic<const Typing*> typings_{nullptr};
};

}  // namespace kiln::ops::fusion
