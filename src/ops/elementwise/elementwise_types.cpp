// An elementwise definition as dtypes and expressions; no tensor is involved.

#include "core/element.h"
#include "core/tensor_impl.h"
#include "ops/elementwise/elementwise.h"

namespace kiln::ops {
namespace {

void check_accepted(const Elementwise& op, OpName name, DType dtype) {
  if (op.accepts == Accepts::numbers && dtype == bool_) {
    fail(name, "bool is not supported; use a logical operation, or convert to an integer dtype");
  }
  if (op.accepts == Accepts::floats && !is_floating_point(dtype))
    fail(name, "expected a floating-point dtype, got {}", dtype);
  if (op.accepts == Accepts::integers && (is_floating_point(dtype) || dtype == bool_))
    fail(name, "expected an integer dtype, got {}", dtype);
  if (op.accepts == Accepts::integers_and_bool && is_floating_point(dtype)) {
    fail(name, "expected an integer or bool dtype, got {}", dtype);
  }
}

}  // namespace

void Given::require_fit(int operand, DType dtype) const {
  if (const std::optional<Scalar> value = number(operand)) check_fits(name, *value, dtype);
}

void Given::require_input_dtype(int operand, std::string_view parameter) const {
  if (types[0].standing == Standing::number || types[operand].standing == Standing::number) return;
  if (types[operand].dtype != types[0].dtype)
    fail(name, "{} must have the input's dtype {}, got {}", parameter, types[0].dtype, types[operand].dtype);
}

void require_numbers_fit(const Given& given) {
  for (int i = 0; i < static_cast<int>(given.types.size()); ++i) given.require_fit(i, given.promoted);
}

OperandType type_of(OpName op, const Operand& operand) {
  if (operand.is_number()) return {operand.number().dtype(), Standing::number};
  if (operand.is_absent()) fail(op, "expected a tensor or a number, got nothing");
  const TensorImpl& tensor = impl(operand.tensor(), op);
  return {tensor.dtype, tensor.rank() == 0 ? Standing::zero_dim : Standing::dimensioned};
}

ResolvedTypes resolve_types(const Elementwise& op, OpName name, std::span<const OperandType> operands) {
  if (op.promotion == Promotion::logical) return {bool_, bool_};
  Promoter promoter;
  for (int i = 0; i < op.arity() - op.coefficients; ++i) {
    if (i != op.condition) {
      promoter.add(operands[i]);
    } else if (operands[i].dtype != bool_) {
      fail(name, "the condition must be bool, got {}", operands[i].dtype);
    }
  }
  DType promoted = op.promotion == Promotion::first ? operands[0].dtype : promoter.result();
  if (op.accepts != Accepts::all) check_accepted(op, name, promoted);
  if (op.promotion == Promotion::to_float) promoted = float_or_default(promoted);
  if (op.promotion == Promotion::bool_to_int && promoted == bool_) promoted = int64;
  if (op.promotion == Promotion::compare_real)
    return {is_floating_point(promoted) ? promoted : float64, bool_};
  for (int i = op.arity() - op.coefficients; i < op.arity(); ++i) {
    if (is_floating_point(operands[i].dtype) && !is_floating_point(promoted) && !op.truncates_coefficients) {
      fail(name, "the coefficient cannot be a float when the tensors are {}", promoted);
    }
  }
  return {promoted, op.promotion == Promotion::compare ? bool_ : promoted};
}

Exprs convert_operands(const Elementwise& op, DType promoted, Exprs operands) {
  const jit::Type type = launch::type_of(op.rounds_operands ? promoted : compute_dtype(promoted));
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i] = cast(operands[i], static_cast<int>(i) == op.condition ? jit::Type::b8 : type);
  }
  return operands;
}

Exprs differentiate(const Elementwise& op, const Expr& grad, const Exprs& operands, const Expr& result) {
  Exprs grads(operands.size() - op.coefficients, 0);
  if (op.derivative.defined()) {
    Exprs arguments{grad};
    arguments.insert(arguments.end(), operands.begin(), operands.end());
    arguments.push_back(result);
    grads = op.derivative(arguments);
  }
  grads.resize(operands.size());
  if (op.condition >= 0) grads[op.condition] = {};
  for (Expr& each : grads) {
    if (each.defined()) each = cast(each, grad.type());
  }
  return grads;
}

void build_forward(launch::RecipeBuilder& builder, const void* operation) {
  const auto& op = *static_cast<const Elementwise*>(operation);
  Exprs operands;
  for (int i = 0; i < op.arity(); ++i) operands.push_back(builder.value(i));
  builder.result(op.formula(convert_operands(op, builder.promoted(), std::move(operands))));
}

}  // namespace kiln::ops
