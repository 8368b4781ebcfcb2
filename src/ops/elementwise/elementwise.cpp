// Running an elementwise definition on tensors.

#include "ops/elementwise/elementwise.h"

#include "kiln/creation.h"
#include "launch/call.h"
#include "ops/autocast/autocast.h"
#include "ops/autocast/lists.h"
#include "ops/elementwise/elementwise_gradient.h"
#include "ops/elementwise/operands.h"

namespace kiln::ops {
namespace {

class GivenOperands : public Given {
 public:
  GivenOperands(OpName operation, List<Operand> operands, const OperandType* operand_types, DType dtype)
      : Given(operation, {operand_types, operands.size()}, dtype), operands_(operands) {}

  std::optional<Scalar> number(int i) const override {
    return operands_[i].is_number() ? std::optional(operands_[i].number()) : std::nullopt;
  }
  std::optional<Dims> shape(int i) const override {
    return operands_[i].is_tensor() ? std::optional(operands_[i].tensor().shape()) : std::nullopt;
  }

 private:
  List<Operand> operands_;
};

ResolvedTypes resolve(const Elementwise& op, OpName name, List<Operand> operands) {
  if (static_cast<int>(operands.size()) != op.arity())
    fail(name, "expected {} operands, got {}", op.arity(), operands.size());
  OperandType types[max_arity];
  for (int i = 0; i < op.arity(); ++i) types[i] = type_of(name, operands[i]);
  const ResolvedTypes resolved = resolve_types(op, name, types);
  if (op.check != nullptr) op.check(GivenOperands(name, operands, types, resolved.promoted));
  return resolved;
}

void launch_forward(const Elementwise& op, List<Operand> operands, DType promoted, const Tensor& result) {
  const TensorImpl& out = impl(result);
  launch::Call call(op.forward, out.device);
  for (int i = 0; i < op.arity(); ++i) {
    call.operand(operands[i], i == op.condition ? bool_ : compute_dtype(promoted));
  }
  if (promoted != out.dtype) call.promoted(promoted);
  call.output(result).map(out.shape);
}

Tensor apply_uncast(const Elementwise& op, OpName name, List<Operand> operands) {
  const ResolvedTypes types = resolve(op, name, operands);
  const Meeting meeting(name, operands);
  if (meeting.has_cpu_scalars()) {
    std::vector<Tensor> moved;
    return apply_uncast(op, name, on_device(operands, meeting.device(), moved));
  }
  Tensor result = allocate_strided(meeting.shape(), meeting.result_strides(), types.result, meeting.device());
  launch_forward(op, operands, types.promoted, result);
  if (meeting.needs_grad() && is_floating_point(types.result) && is_grad_enabled()) {
    ElementwiseGradient(op, operands, types.promoted, nullptr).record(name, result);
  }
  return result;
}

}  // namespace

Tensor apply(const Elementwise& op, OpName name, List<Operand> operands) {
  if (!autocast::may_be_on() || !autocast::is_listed(name)) return apply_uncast(op, name, operands);
  const Autocast cast(name, operands);
  return apply_uncast(op, name, cast(operands));
}

Tensor apply_in_place(const Elementwise& op, OpName name, List<Operand> operands) {
  const ResolvedTypes types = resolve(op, name, operands);
  if (!operands[0].is_tensor())
    fail(name, "the target must be a tensor, got the number {}", operands[0].number());
  const Tensor& target = operands[0].tensor();
  const Meeting meeting(name, operands, &target);
  if (meeting.has_cpu_scalars()) {
    std::vector<Tensor> moved;
    return apply_in_place(op, name, on_device(operands, meeting.device(), moved));
  }
  const DType dtype = impl(target).dtype;
  if (types.result != dtype && !can_cast(types.result, dtype)) {
    fail(name, "the result is {}, which the {} target cannot hold; use {} to get a new tensor", types.result,
         dtype, name.substr(0, name.size() - 1));
  }

  const Tensor* sources[max_arity];
  for (int i = 1; i < op.arity(); ++i)
    sources[i - 1] = operands[i].is_tensor() ? &operands[i].tensor() : nullptr;
  Write write(name, target, std::span(sources, op.arity() - 1));
  std::optional<ElementwiseGradient> gradient;
  if (write.tracks() && is_floating_point(types.result))
    gradient.emplace(op, operands, types.promoted, &write);
  launch_forward(op, operands, types.promoted, target);
  if (gradient) {
    gradient->record(name, target);
  } else if (write.tracks()) {
    // A comparison stored in a float tensor: the old value no longer counts.
    write.record({}, [](const Backward& backward) -> Gradients { return {zeros_like(backward.grad())}; });
  }
  return target;
}

}  // namespace kiln::ops
