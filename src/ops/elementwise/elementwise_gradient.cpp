#include "ops/elementwise/elementwise_gradient.h"

#include "launch/call.h"

namespace kiln::ops {
namespace {

// What the gradient of one operand uses, as a byte: a bit for each operand, then these.
constexpr unsigned uses_result = 1U << max_arity;
constexpr unsigned is_grad_itself = uses_result << 1;
constexpr unsigned uses_values = is_grad_itself - 1;
constexpr std::uint64_t is_known = std::uint64_t{1} << 63;

// The backward kernel's attributes: the operands whose gradients it writes, and the values that it is given.
constexpr int wanted_attribute = 0;
constexpr int uses_attribute = 1;

constexpr bool has_bit(unsigned bits, int i) { return ((bits >> i) & 1) != 0; }

std::uint64_t analyse(const Elementwise& op) {
  const auto placeholder = [] { return jit::variable("unused", jit::Type::f32); };
  Exprs operands;
  for (int i = 0; i < op.arity(); ++i) operands.push_back(placeholder());
  const Expr grad = placeholder();
  const Expr result = placeholder();
  const Exprs grads = differentiate(op, grad, convert_operands(op, float32, operands), result);

  std::uint64_t all = is_known;
  for (int i = 0; i < op.arity(); ++i) {
    if (!grads[i].defined()) continue;
    std::uint64_t uses = depends_on(grads[i], result) ? uses_result : 0;
    if (&grads[i].node() == &grad.node()) uses |= is_grad_itself;
    for (int j = 0; j < op.arity(); ++j) uses |= depends_on(grads[i], operands[j]) ? 1U << j : 0;
    all |= uses << (8 * i);
  }
  return all;
}

unsigned uses_of(const Elementwise& op, int operand) {
  std::uint64_t all = op.derivative_uses.load(std::memory_order_relaxed);
  if (all == 0) {
    all = analyse(op);
    op.derivative_uses.store(all, std::memory_order_relaxed);
  }
  return (all >> (8 * operand)) & 0xff;
}

Gradients run_backward(const Elementwise& op, DType promoted,
                       const std::array<std::optional<Scalar>, max_arity>& numbers,
                       const Backward& backward) {
  const Tensor& grad = backward.grad();
  Gradients grads(op.arity());
  unsigned wanted = 0;
  unsigned uses = 0;
  for (int i = 0; i < op.arity(); ++i) {
    if (!backward.needs(i)) continue;
    if ((uses_of(op, i) & is_grad_itself) != 0) {
      grads[i] = grad;
    } else {
      wanted |= 1U << i;
      uses |= uses_of(op, i);
    }
  }
  if (wanted == 0) return grads;

  launch::Call call(op.backward, grad.device());
  call.promoted(promoted)
      .attribute(wanted_attribute, static_cast<int>(wanted))
      .attribute(uses_attribute, static_cast<int>(uses));
  call.input(grad);
  Layout layouts[max_arity + 2] = {impl(grad).layout()};
  std::size_t layout_count = 1;
  for (int i = 0; i <= max_arity; ++i) {
    if (!has_bit(uses, i)) continue;
    if (i < max_arity && numbers[i]) {
      call.number(*numbers[i], compute_dtype(promoted));
    } else {
      call.input(backward.saved(i));
      layouts[layout_count++] = impl(backward.saved(i)).layout();
    }
  }
  const Dims strides = strides_like(grad.shape(), {layouts, layout_count});
  for (int i = 0; i < op.arity(); ++i) {
    if (!has_bit(wanted, i)) continue;
    grads[i] = allocate_strided(grad.shape(), strides, promoted, grad.device());
    call.output(grads[i]);
  }
  call.map(grad.shape());
  return grads;
}

}  // namespace

void build_backward(launch::RecipeBuilder& builder, const void* operation) {
  const auto& op = *static_cast<const Elementwise*>(operation);
  int next = 1;
  const auto take = [&](int bit) {
    return has_bit(builder.attribute(uses_attribute), bit) ? builder.value(next++)
                                                           : constant(0, builder.compute_type());
  };
  Exprs operands;
  for (int i = 0; i < op.arity(); ++i) operands.push_back(take(i));
  const Expr result = cast(take(max_arity), builder.compute_type());
  const Exprs grads = differentiate(op, builder.promoted_value(0),
                                    convert_operands(op, builder.promoted(), operands), result);
  for (int i = 0; i < op.arity(); ++i) {
    if (has_bit(builder.attribute(wanted_attribute), i)) builder.result(grads[i]);
  }
}

ElementwiseGradient::ElementwiseGradient(const Elementwise& op, List<Operand> operands, DType promoted,
                                         Write* write)
    : op_(op), promoted_(promoted), write_(write), inputs_(op.arity()) {
  for (int i = 0; i < op.arity(); ++i) {
    if (operands[i].is_tensor()) inputs_[i] = operands[i].tensor();
    if (operands[i].is_number()) numbers_[i] = operands[i].number();
    if (needs_grad(inputs_[i])) uses_ |= uses_of(op, i) & uses_values;
  }
  if (uses_ == 0) return;
  saved_.resize(max_arity + 1);
  for (int i = 0; i < op.arity(); ++i) {
    if (has_bit(uses_, i) && inputs_[i].defined())
      saved_[i] = write != nullptr ? write->keep(inputs_[i]) : inputs_[i];
  }
}

void ElementwiseGradient::record(OpName name, const Tensor& result) {
  if ((uses_ & uses_result) != 0) saved_[max_arity] = result;
  Derivative derivative = [op = &op_, promoted = promoted_, numbers = numbers_](const Backward& backward) {
    return run_backward(*op, promoted, numbers, backward);
  };
  if (write_ != nullptr) return write_->record(saved_, std::move(derivative));
  ops::record(name, inputs_, {result}, saved_, std::move(derivative));
}

}  // namespace kiln::ops
