#pragma once

// The elements that one fused kernel walks, and the tensors that it writes.

#include <functional>

#include "ops/elementwise/operands.h"
#include "ops/fusion/dag.h"
#include "ops/reductions/reduction.h"

namespace kiln::ops::fusion {

/// What a kernel is about to write.
struct Outputs {
  const Dims& shape;
  std::span<const DType> dtypes;
  Device device;
  bool is_reduced;
};

/// Gives for each output a tensor to write it to, or an undefined one to have it allocated.
using Place = std::function<std::vector<Tensor>(const Outputs&)>;

class Extent {
 public:
  /// Refuses dimensions that the graph cannot reduce.
  Extent(const Graph& graph, const Meeting& meeting, const ClosingDims& closing);

  const std::optional<Reduction>& reduction() const { return reduction_; }
  const Dims& result_shape() const { return reduction_ ? reduced_shape_ : meeting_.shape(); }

  /// Adds to a reduction an input that broadcasts to the results' shape.
  void add_per_result(launch::Call& call, const Tensor& input) { call.input(input, kept_layout(input)); }
  /// Adds the outputs and launches. `place` may be null.
  std::vector<Tensor> run(launch::Call& call, std::span<const DType> dtypes, const Place* place);

 private:
  Layout kept_layout(const Tensor& tensor);

  const Meeting& meeting_;
  std::optional<Reduction> reduction_;
  bool keepdim_;
  Dims kept_shape_;
  Dims reduced_shape_;
  std::vector<Dims> kept_strides_;
};

/// Gives the call a graph's arguments and, for a reduction, its count.
void add_arguments(launch::Call& call, List<Operand> arguments, const std::optional<Reduction>& reduction);

}  // namespace kiln::ops::fusion
