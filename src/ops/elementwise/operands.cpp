#include "ops/elementwise/operands.h"

#include "autograd/tape.h"

namespace kiln::ops {

Meeting::Meeting(OpName op, List<Operand> operands, const Tensor* target) {
  std::optional<Device> device;
  if (target != nullptr) {
    device = impl(*target, op).device;
    shape_ = impl(*target).shape;
  }
  bool has_scalars = false;
  bool has_grown = false;
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) continue;
    const TensorImpl& tensor = impl(operand.tensor(), op);
    if (tensor.rank() == 0 && tensor.device.is_cpu()) {
      has_scalars = true;
    } else if (!device) {
      device = tensor.device;
    } else if (tensor.device != *device) {
      fail(op, "expected all tensors on one device, got {} and {}; move one with to()", *device,
           tensor.device);
    }

    if (target != nullptr) {
      if (!broadcasts_to(tensor.shape, shape_)) {
        fail(op, "cannot broadcast shape {} into the target's shape {}; use {} to get a new tensor",
             tensor.shape, shape_, op.substr(0, op.size() - 1));
      }
    } else if (shape_.empty()) {
      shape_ = tensor.shape;
    } else if (tensor.shape != shape_) {
      broadcast_into(op, shape_, tensor.shape);
      has_grown = true;
    }
    if (tensor_count_ == jit::max_operands) fail(op, "a kernel takes at most {} tensors", jit::max_operands);
    layouts_[tensor_count_++] = tensor.layout();
    needs_grad_ |= autograd::requires_grad(tensor);
  }
  if (has_grown) checked_numel(op, shape_);
  device_ = device ? *device : (has_scalars ? Device() : default_device());
  has_cpu_scalars_ = has_scalars && !device_.is_cpu();
}

std::vector<Operand> on_device(List<Operand> operands, Device device, std::vector<Tensor>& moved) {
  moved.reserve(operands.size());
  std::vector<Operand> result(operands.begin(), operands.end());
  for (Operand& operand : result) {
    if (operand.is_tensor()) operand = moved.emplace_back(operand.tensor().to(device));
  }
  return result;
}

}  // namespace kiln::ops
