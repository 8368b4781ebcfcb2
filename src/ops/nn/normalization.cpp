// layer_norm, whose formulas are in templates/rows.h, and normalize.

#include "core/promotion.h"
#include "kiln/functional.h"
#include "launch/rows.h"
#include "ops/nn/checks.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace {

using jit::Expr;
using launch::Definition;
using launch::RecipeBuilder;

void build_norm(RecipeBuilder& builder, const void* operation) {
  launch::build_rows(builder, static_cast<const char*>(operation), false);
}

/// Takes the gradient, the input, and each row's mean and reciprocal deviation.
void build_weight_gradient(RecipeBuilder& builder) {
  const Expr normalized = (builder.value(1) - builder.value(2)) * builder.value(3);
  builder.result(builder.sum({builder.value(0) * normalized})[0]);
}

constexpr Definition forward_definition{.name = "layer_norm", .build = build_norm, .data = "LayerNorm"};
constexpr Definition backward_definition{
    .name = "layer_norm", .build = build_norm, .data = "LayerNormBackward", .is_backward = true};
constexpr Definition weight_definition =
    launch::define<build_weight_gradient>("layer_norm", "weight_gradient");

const launch::Registration normalization_registration{&forward_definition, &backward_definition,
                                                      &weight_definition};

Tensor weight_gradient(const ops::Reduction& over_rows, const launch::RowOperands& operands, int first) {
  const Dims rows(std::span(over_rows.shape().data(), first));
  Dims shape = rows;
  Dims strides = contiguous_strides(rows);
  for (std::int64_t& stride : strides) stride *= 2;
  while (shape.size() < over_rows.shape().size()) {
    shape.push_back(1);
    strides.push_back(0);
  }
  const Device device = operands.input.device();
  launch::Call call(weight_definition, device);
  call.input(operands.grad).input(operands.input);
  call.input(operands.moments, {&shape, &strides}).input(operands.moments, {&shape, &strides}, 1);
  Tensor result = over_rows.add_output(call, operands.weight.dtype(), device);
  over_rows.run(call);
  return result;
}

ops::Gradients layer_norm_gradients(const ops::Backward& backward, int first, double eps, DType bias_dtype) {
  launch::RowOperands operands{.input = backward.saved(0),
                               .grad = backward.grad().contiguous(),
                               .weight = backward.saved(1),
                               .epsilon = eps};
  const TensorImpl& input = impl(operands.input);
  const ops::Reduction over_rows(input.shape, all_dims(first), false);
  if (operands.weight.defined())
    operands.moments =
        allocate("layer_norm", {over_rows.count(), 2}, compute_dtype(input.dtype), input.device);
  ops::Gradients grads(3);
  if (backward.needs(0) || backward.needs(1))
    grads[0] = launch::run_rows(backward_definition, operands, first, input.rank());
  if (backward.needs(1)) grads[1] = weight_gradient(over_rows, operands, first);
  if (backward.needs(2)) grads[2] = over_rows.run(ops::sum_definition, operands.grad, bias_dtype);
  return grads;
}

/// An absent parameter stays absent.
Tensor checked_parameter(std::string_view name, const Tensor& parameter, const TensorImpl& input,
                         const Dims& shape) {
  if (!parameter.defined()) return parameter;
  constexpr OpName op = "layer_norm";
  if (parameter.shape() != shape)
    fail(op, "the {} must have the normalized shape {}, got {}", name, shape, parameter.shape());
  if (parameter.dtype() != input.dtype && parameter.dtype() != compute_dtype(input.dtype))
    fail(op, "the {} must have the input's dtype {}, got {}", name, input.dtype, parameter.dtype());
  return parameter.contiguous();
}

}  // namespace

Tensor nn::functional::layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                                  const Tensor& bias, double eps) {
  constexpr OpName op = "layer_norm";
  const TensorImpl& self = ops::float_tensor(op, input);
  const int first = self.rank() - normalized_shape.size();
  if (normalized_shape.empty()) fail(op, "normalized_shape needs at least one dimension");
  if (first < 0 || !std::equal(normalized_shape.begin(), normalized_shape.end(), self.shape.begin() + first))
    fail(op, "the input's shape {} does not end in normalized_shape {}", self.shape, normalized_shape);
  const launch::RowOperands operands{.input = input.contiguous(),
                                     .weight = checked_parameter("weight", weight, self, normalized_shape),
                                     .bias = checked_parameter("bias", bias, self, normalized_shape),
                                     .epsilon = eps};
  Tensor result = launch::run_rows(forward_definition, operands, first, self.rank());
  if (ops::tracks(input, weight, bias)) {
    const DType bias_dtype = bias.defined() ? bias.dtype() : self.dtype;
    ops::record(op, {input, weight, bias}, {result}, {operands.input, operands.weight},
                [=](const ops::Backward& backward) {
                  return layer_norm_gradients(backward, first, eps, bias_dtype);
                });
  }
  return result;
}

Tensor nn::functional::normalize(const Tensor& input, double p, const Dims& dim, double eps) {
  dim_mask("normalize", dim, ops::float_tensor("normalize", input).rank());
  return input.div(input.norm(p, dim, true).clamp(eps));
}

}  // namespace kiln
