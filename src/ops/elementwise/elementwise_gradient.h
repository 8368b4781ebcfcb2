#pragma once

#include <array>

#include "autograd/history.h"
#include "ops/elementwise/elementwise.h"

namespace kiln::ops {

/// The recording of one elementwise operation. Made before the launch, which in place may destroy an operand.
class ElementwiseGradient {
 public:
  /// `write` is null unless the operation is in place.
  ElementwiseGradient(const Elementwise& op, List<Operand> operands, DType promoted, Write* write);

  void record(OpName name, const Tensor& result);

 private:
  const Elementwise& op_;
  DType promoted_;
  Write* write_;
  std::vector<Tensor> inputs_;
  /// The operands, then the result; undefined where the derivative has no use for one.
  std::vector<Tensor> saved_;
  std::array<std::optional<Scalar>, max_arity> numbers_{};
  unsigned uses_ = 0;
};

}  // namespace kiln::ops
