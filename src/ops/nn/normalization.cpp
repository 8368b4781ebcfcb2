// layer_norm and rms_norm, whose formulas are in templates/row_norms.h; normalize and weight_norm.

#include "ops/nn/normalization.h"

#include <limits>

#include "kiln/functional.h"
#include "ops/autocast/autocast.h"
#include "ops/nn/checks.h"
#include "ops/nn/new_rows.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace {

using jit::Expr;
using launch::Definition;
using launch::RecipeBuilder;
using launch::RowOperation;

/// No operation runs this kernel, but the manifests of earlier releases name it. It takes the gradient, the
/// input, and two or three moments of each row.
void build_weight_gradient(RecipeBuilder& builder) {
  Expr normalized = (builder.value(1) - builder.value(2)) * builder.value(3);
  if (builder.argument_count() > 4) normalized = normalized - builder.value(4);
  builder.result(builder.sum({builder.value(0) * normalized})[0]);
}

constexpr Definition weight_definition =
    launch::define<build_weight_gradient>("layer_norm", "weight_gradient");

/// Unlike `sum`, it rounds to the result's dtype only at the end.
void build_total(RecipeBuilder& builder) { builder.result(builder.sum({builder.value(0)})[0]); }

constexpr Definition total_definition = launch::define<build_total>("layer_norm", "total");

const launch::Registration normalization_registration{&weight_definition, &total_definition};

struct RowNorm {
  OpName name;
  RowOperation forward;
  RowOperation backward;
};

constexpr RowNorm layer_norm_kernels{"layer_norm", RowOperation::layer_norm,
                                     RowOperation::layer_norm_backward};
constexpr RowNorm rms_norm_kernels{"rms_norm", RowOperation::rms_norm, RowOperation::rms_norm_backward};

/// One column of the moments, shaped to broadcast against the input.
Tensor moment_of_rows(const Tensor& moments, int column, const Dims& shape, int first) {
  Dims kept = shape;
  std::fill(kept.begin() + first, kept.end(), 1);
  return moments.select(1, column).view(kept);
}

ops::Gradients row_norm_gradients(const RowNorm& kernels, const ops::Backward& backward, int first,
                                  double eps, DType bias_dtype) {
  launch::RowOperands operands{.input = backward.saved(0),
                               .result = {},
                               .grad = backward.grad().contiguous(),
                               .weight = backward.saved(1),
                               .epsilon = eps};
  const TensorImpl& input = impl(operands.input);
  ops::Gradients grads(3);
  if (operands.weight.defined()) {
    operands.moments =
        allocate(kernels.name, launch::parameter_sums_shape(kernels.backward, operands.input, first),
                 compute_dtype(input.dtype), input.device);
  }
  if (backward.needs(0) || operands.weight.defined())
    grads[0] = ops::new_rows(kernels.backward, operands, first, input.rank());
  const auto total = [&](int parameter, DType dtype) {
    const Tensor parts = operands.moments.select(1, parameter).unflatten(1, operands.weight.shape());
    return ops::Reduction(parts.shape(), all_dims(1), false).run(total_definition, parts, dtype);
  };
  if (backward.needs(1)) grads[1] = total(0, operands.weight.dtype());
  if (backward.needs(2)) {
    grads[2] = operands.weight.defined() ? total(1, bias_dtype)
                                         : ops::Reduction(input.shape, all_dims(first), false)
                                               .run(ops::sum_definition, operands.grad, bias_dtype);
  }
  return grads;
}

Tensor normalize_rows(const RowNorm& kernels, const Tensor& input, const Dims& normalized_shape,
                      const Tensor& weight, const Tensor& bias, double eps, ops::Statistics* statistics) {
  const OpName op = kernels.name;
  const TensorImpl& self = ops::float_tensor(op, input);
  const int first = self.rank() - normalized_shape.size();
  if (normalized_shape.empty()) fail(op, "normalized_shape needs at least one dimension");
  if (first < 0 || !std::equal(normalized_shape.begin(), normalized_shape.end(), self.shape.begin() + first))
    fail(op, "the input's shape {} does not end in normalized_shape {}", self.shape, normalized_shape);
  ops::check_parameter(op, "weight", weight, normalized_shape, self);
  ops::check_parameter(op, "bias", bias, normalized_shape, self);
  launch::RowOperands operands{.input = input.contiguous(),
                               .result = {},
                               .weight = weight.defined() ? weight.contiguous() : weight,
                               .bias = bias.defined() ? bias.contiguous() : bias,
                               .epsilon = eps};
  if (statistics != nullptr) {
    operands.moments = allocate(op, {product(std::span(self.shape.data(), first)), 2},
                                compute_dtype(self.dtype), self.device);
    // No kernel runs for rows that are empty.
    if (self.numel == 0) operands.moments.zero_();
  }
  Tensor result = ops::new_rows(kernels.forward, operands, first, self.rank());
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
  const Autocast cast("layer_norm", input);
  return normalize_rows(layer_norm_kernels, cast(input), normalized_shape, cast(weight), cast(bias), eps,
                        statistics);
}

Tensor ops::rms_norm(const Tensor& given, const Dims& normalized_shape, const Tensor& weight,
                     std::optional<double> eps, Statistics* statistics) {
  const Autocast cast("rms_norm", given);
  const Tensor& input = cast(given);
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
  const ops::Autocast cast("normalize", input);
  // A half type holds neither every norm, nor `eps`, nor the two parts of the gradient, which nearly cancel.
  const Tensor wide = input.to(compute_dtype(input.dtype()));
  return wide.div(wide.norm(p, dim, true).clamp(eps)).to(cast.dtype(input).value_or(input.dtype()));
}

}  // namespace kiln
