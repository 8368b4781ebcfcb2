#pragma once

// Writing a fused function's results to existing tensors. It behaves as if they were all computed first and
// then copied, and no destination changes unless all of them pass their checks.

#include "ops/fusion/extent.h"

namespace kiln::ops::fusion {

class Destinations {
 public:
  /// Both lists must outlive this.
  Destinations(TensorList targets, List<Operand> inputs);

  /// Whether gradients must follow the writes, which then cannot be a kernel's own.
  bool tracks() const;
  /// The inputs, with copies of those that backward needs and the writes would change. `copies` owns them.
  std::vector<Operand> inputs_to_save(std::vector<Tensor>& copies) const;

  /// A `Place` for the kernel that computes the results at `indices`. The others are in `earlier`.
  std::vector<Tensor> place(const std::vector<Tensor>& earlier, const std::vector<int>& indices,
                            const Outputs& outputs);
  /// Copies the results that are not in their places.
  void finish(const std::vector<Tensor>& results);

 private:
  void check(std::size_t index, const Dims& shape, DType dtype, Device device) const;
  void check_all(const std::vector<Tensor>& results) const;
  void begin_writes();

  TensorList targets_;
  List<Operand> inputs_;
  std::vector<const Tensor*> sources_;
  bool has_begun_ = false;
};

}  // namespace kiln::ops::fusion
