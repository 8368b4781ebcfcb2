#pragma once

// The checks that any list of tensors and numbers gets before an elementwise kernel.

#include "core/tensor_impl.h"
#include "jit/variant.h"

namespace kiln::ops {

/// Where operands meet: their device and their broadcast shape.
class Meeting {
 public:
  /// With a target, the operands must broadcast to its shape, on its device.
  Meeting(OpName op, List<Operand> operands, const Tensor* target = nullptr);

  Device device() const { return device_; }
  const Dims& shape() const { return shape_; }
  /// Dense strides in the operands' order of dimensions.
  Dims result_strides() const { return strides_like(shape_, {layouts_, tensor_count_}); }
  /// As in PyTorch, a 0-dim tensor on the CPU may join tensors on a GPU. It must first be sent there.
  bool has_cpu_scalars() const { return has_cpu_scalars_; }
  bool needs_grad() const { return needs_grad_; }

 private:
  Device device_;
  bool has_cpu_scalars_ = false;
  bool needs_grad_ = false;
  Dims shape_;
  std::size_t tensor_count_ = 0;
  Layout layouts_[jit::max_operands];
};

/// The same operands with their tensors on the device. `moved` owns those.
std::vector<Operand> on_device(List<Operand> operands, Device device, std::vector<Tensor>& moved);

}  // namespace kiln::ops
