#include "ops/reductions/reduction.h"

namespace kiln::ops {
namespace {

DimMask reduced_dims(OpName op, const Tensor& input, const Dims& dims) {
  const int rank = impl(input, op).rank();
  return dims.empty() ? all_dims(rank) : dim_mask(op, dims, rank);
}

}  // namespace

Reduction::Reduction(OpName op, const Tensor& input, const Dims& dims, bool keepdim)
    : Reduction(impl(input, op).shape, reduced_dims(op, input, dims), keepdim) {}

Reduction::Reduction(const Dims& shape, DimMask mask, bool keepdim)
    : shape_(shape), mask_(mask), kept_shape_(shape) {
  for (int d = 0; d < shape.size(); ++d) {
    if (has_dim(mask, d)) count_ *= std::exchange(kept_shape_[d], 1);
    if (keepdim || !has_dim(mask, d)) result_shape_.push_back(kept_shape_[d]);
  }
  kept_strides_ = contiguous_strides(kept_shape_);
}

void Reduction::require_elements(OpName op) const {
  if (count_ == 0)
    fail(op, "a reduced dimension of shape {} is empty, and this reduction has no identity", shape_);
}

Tensor Reduction::add_output(launch::Call& call, DType dtype, Device device) const {
  Tensor result = allocate_strided(result_shape_, contiguous_strides(result_shape_), dtype, device);
  call.output(result, {&kept_shape_, &kept_strides_});
  return result;
}

void Reduction::add_position(launch::Call& call) {
  positions_ = shape_;
  std::int64_t stride = 1;
  for (int d = shape_.size() - 1; d >= 0; --d) {
    positions_[d] = has_dim(mask_, d) ? std::exchange(stride, stride * shape_[d]) : 0;
  }
  call.counter({&shape_, &positions_});
}

Tensor Reduction::run(const launch::Definition& definition, const Tensor& input, DType dtype) const {
  const Device device = impl(input).device;
  launch::Call call(definition, device);
  call.input(input);
  Tensor result = add_output(call, dtype, device);
  run(call);
  return result;
}

Tensor Reduction::map_back(const launch::Definition& definition, const Tensor& input, TensorList per_result,
                           std::optional<double> number) const {
  Tensor result = allocate_like(input, input.dtype());
  std::vector<Tensor> kept;
  kept.reserve(per_result.size());
  launch::Call call(definition, input.device());
  call.input(input);
  for (const Tensor& tensor : per_result) call.input(kept.emplace_back(unsqueezed(tensor)));
  if (number) call.number(*number, float64);
  call.output(result).map(shape_);
  return result;
}

void require_float(OpName op, DType dtype) {
  if (!is_floating_point(dtype)) fail(op, "expected a floating-point dtype, got {}", dtype);
}

DType accumulating_dtype(const Tensor& input, const DTypeOptions& options) {
  return options.dtype.value_or(input.is_floating_point() ? input.dtype() : int64);
}

jit::Expr converted_input(const launch::RecipeBuilder& builder, const jit::Expr& x) {
  return builder.dtype(0) == builder.promoted() ? x : cast(x, launch::type_of(builder.promoted()));
}

}  // namespace kiln::ops
