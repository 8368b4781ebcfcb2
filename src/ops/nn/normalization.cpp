// layer_norm and rms_norm, whose formulas are in templates/rows.h; normalize and weight_norm.

#include "ops/nn/normalization.h"

#include <limits>

#include "kiln/functional.h"
#include "launch/rows.h"
#include "ops/nn/checks.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace {

using jit::Expr;
using launch::Definition;
using launch::RecipeBuilder;

void build_row_norm(RecipeBuilder& builder, const void* operation) {
  launch::build_rows(builder, static_cast<const char*>(operation), false);
}

/// Takes the gradient, the input, and each row's moments, of which release 0.2.0 had only two.
void build_weight_gradient(RecipeBuilder& builder) {
  Expr normalized = (builder.value(1) - builder.value(2)) * builder.value(3);
  if (builder.argument_count() > 4) normalized = normalized - builder.value(4);
  builder.result(builder.sum({builder.value(0) * normalized})[0]);
}

struct RowNorm {
  Definition forward;
  Definition backward;
};

constexpr RowNorm layer_norm_kernels{
    {.name = "layer_norm", .build = build_row_norm, .data = "Norm<true>"},
    {.name = "layer_norm", .build = build_row_norm, .data = "NormBackward<true>", .is_backward = true}};
constexpr RowNorm rms_norm_kernels{
    {.name = "rms_norm", .build = build_row_norm, .data = "Norm<false>"},
    {.name = "rms_norm", .build = build_row_norm, .data = "NormBackward<false>", .is_backward = true}};
constexpr Definition weight_definition =
    launch::define<build_weight_gradient>("layer_norm", "weight_gradient")
        .with_companions("layer_norm.weight_gradient({0}, {1}, {2}, {2}, {2}) -> {4}");

const launch::Registration normalization_registration{&layer_norm_kernels.forward,
                                                      &layer_norm_kernels.backward, &rms_norm_kernels.forward,
                                                      &rms_norm_kernels.backward, &weight_definition};

Tensor allocate_moments(OpName op, const TensorImpl& input, int first) {
  return allocate(op, {product(std::span(input.shape.data(), first)), 3}, compute_dtype(input.dtype),
                  input.device);
}

/// One column of the moments, shaped to broadcast against the input.
Tensor moment_of_rows(const Tensor& moments, int column, const Dims& shape, int first) {
  Dims kept = shape;
  std::fill(kept.begin() + first, kept.end(), 1);
  return moments.select(1, column).view(kept);
}

ops::Gradients row_norm_gradients(const RowNorm& kernels, const ops::Backward& backward, int first,
                                  double eps, DType bias_dtype) {
  launch::RowOperands operands{.input = backward.saved(0),
                               .grad = backward.grad().contiguous(),
                               .weight = backward.saved(1),
                               .epsilon = eps};
  const TensorImpl& input = impl(operands.input);
  const ops::Reduction over_rows(input.shape, all_dims(first), false);
  if (operands.weight.defined()) operands.moments = allocate_moments(kernels.forward.name, input, first);
  ops::Gradients grads(3);
  if (backward.needs(0) || backward.needs(1))
    grads[0] = launch::run_rows(kernels.backward, operands, first, input.rank());
  if (backward.needs(1)) {
    const auto moment = [&](int column) {
      return moment_of_rows(operands.moments, column, input.shape, first);
    };
    const Tensor inputs[] = {operands.grad, operands.input, moment(0), moment(1), moment(2)};
    launch::Call call(weight_definition, input.device);
    for (const Tensor& tensor : inputs) call.input(tensor);
    grads[1] = over_rows.add_output(call, operands.weight.dtype(), input.device);
    over_rows.run(call);
  }
  if (backward.needs(2)) grads[2] = over_rows.run(ops::sum_definition, operands.grad, bias_dtype);
  return grads;
}

Tensor normalize_rows(const RowNorm& kernels, const Tensor& input, const Dims& normalized_shape,
                      const Tensor& weight, const Tensor& bias, double eps, ops::Statistics* statistics) {
  const OpName op = kernels.forward.name;
  const TensorImpl& self = ops::float_tensor(op, input);
  const int first = self.rank() - normalized_shape.size();
  if (normalized_shape.empty()) fail(op, "normalized_shape needs at least one dimension");
  if (first < 0 || !std::equal(normalized_shape.begin(), normalized_shape.end(), self.shape.begin() + first))
    fail(op, "the input's shape {} does not end in normalized_shape {}", self.shape, normalized_shape);
  ops::check_parameter(op, "weight", weight, normalized_shape, self);
  ops::check_parameter(op, "bias", bias, normalized_shape, self);
  launch::RowOperands operands{.input = input.contiguous(),
                               .weight = weight.defined() ? weight.contiguous() : weight,
                               .bias = bias.defined() ? bias.contiguous() : bias,
                               .epsilon = eps};
  if (statistics != nullptr) {
    operands.moments = allocate_moments(op, self, first);
    // No kernel runs for rows that are empty.
    if (self.numel == 0) operands.moments.zero_();
  }
  Tensor result = launch::run_rows(kernels.forward, operands, first, self.rank());
  if (statistics != nullptr) {
    *statistics = {moment_of_rows(operands.moments, 0, self.shape, first).contiguous(),
                   moment_of_rows(operands.moments, 1, self.shape, first).contiguous()};
  }
  if (ops::tracks(input, weight, bias)) {
    const DType bias_dtype = bias.defined() ? bias.dtype() : self.dtype;
    ops::record(op, {input, weight, bias}, {result}, {operands.input, operands.weight},
                [&kernels, first, eps, bias_dtype](const ops::Backward& backward) {
                  return row_norm_gradients(kernels, backward, first, eps, bias_dtype);
                });
  }
  return result;
}

}  // namespace

Tensor ops::layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                       const Tensor& bias, double eps, Statistics* statistics) {
  return normalize_rows(layer_norm_kernels, input, normalized_shape, weight, bias, eps, statistics);
}

Tensor ops::rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                     std::optional<double> eps, Statistics* statistics) {
  const DType dtype = compute_dtype(float_tensor("rms_norm", input).dtype);
  const double usual_eps =
      dtype == float64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  // Unlike the other normalisations, PyTorch's takes a weight of any float dtype.
  const bool is_foreign = weight.defined() && weight.is_floating_point() && weight.dtype() != input.dtype();
  return normalize_rows(rms_norm_kernels, input, normalized_shape, is_foreign ? weight.to(dtype) : weight, {},
                        eps.value_or(usual_eps), statistics);
}

Tensor ops::weight_norm(const Tensor& v, const Tensor& g, std::int64_t dim, Tensor* norms) {
  constexpr OpName op = "weight_norm";
  const TensorImpl& self = float_tensor(op, v);
  if (impl(g, op).dtype != self.dtype || g.device() != self.device)
    fail(op, "g must have v's dtype {} and device {}, got {} and {}", self.dtype, self.device, g.dtype(),
         g.device());
  const int kept = dim == -1 ? -1 : wrap_dim(op, dim, self.rank());
  Dims others;
  for (int d = 0; d < self.rank(); ++d) {
    if (d != kept) others.push_back(d);
  }
  const Tensor wide = v.to(compute_dtype(self.dtype));
  const Tensor lengths = others.empty() ? wide.abs() : wide.norm(2, others, true);
  if (g.numel() != lengths.numel())
    fail(op, "g must have shape {} for a v of shape {} and dim {}, got {}", lengths.shape(), self.shape, dim,
         g.shape());
  if (norms != nullptr) *norms = lengths.detach().reshape(g.shape());
  // In this order no intermediate value, forward or backward, is much larger than a result.
  return wide.div(lengths).mul(g.reshape(lengths.shape())).to(self.dtype);
}

Tensor nn::functional::layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                                  const Tensor& bias, double eps) {
  return ops::layer_norm(input, normalized_shape, weight, bias, eps, nullptr);
}

Tensor nn::functional::rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                                std::optional<double> eps) {
  return ops::rms_norm(input, normalized_shape, weight, eps, nullptr);
}

Tensor nn::functional::weight_norm(const Tensor& v, const Tensor& g, std::int64_t dim) {
  return ops::weight_norm(v, g, dim, nullptr);
}

Tensor nn::functional::normalize(const Tensor& input, double p, const Dims& dim, double eps) {
  dim_mask("normalize", dim, ops::float_tensor("normalize", input).rank());
  // A half type holds neither every norm, nor `eps`, nor the two parts of the gradient, which nearly cancel.
  const Tensor wide = input.to(compute_dtype(input.dtype()));
  return wide.div(wide.norm(p, dim, true).clamp(eps)).to(input.dtype());
}

}  // namespace kiln
