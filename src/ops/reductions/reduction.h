#pragma once

// What every reduction shares: which dimensions go, and the shape that is left.

#include "autograd/history.h"
#include "launch/call.h"

namespace kiln::ops {

class Reduction {
 public:
  /// No dimension given means all of them.
  Reduction(OpName op, const Tensor& input, const Dims& dims, bool keepdim);
  Reduction(const Dims& shape, DimMask mask, bool keepdim);

  const Dims& shape() const { return shape_; }
  DimMask mask() const { return mask_; }
  /// Elements for each result.
  std::int64_t count() const { return count_; }
  /// The same dimensions, with `keepdim`.
  Reduction keeping() const { return {shape_, mask_, true}; }

  /// Refuses an empty reduced dimension, for an operation that has no identity.
  void require_elements(OpName op) const;

  /// Gives `call` a new output of the result's shape.
  Tensor add_output(launch::Call& call, DType dtype, Device device) const;
  /// Gives `call` the position within the reduced dimensions, counted in row-major order. This must outlive
  /// its run.
  void add_position(launch::Call& call);
  void run(launch::Call& call) const { call.reduce(shape_, mask_); }
  /// All of that for one input and one output.
  Tensor run(const launch::Definition& definition, const Tensor& input, DType dtype) const;

  /// A result or its gradient, shaped to broadcast against the input.
  Tensor unsqueezed(const Tensor& result) const { return result.reshape(kept_shape_); }
  /// The input's gradient from a kernel that takes the input, tensors with one element for each result, and
  /// perhaps a float64 number.
  Tensor map_back(const launch::Definition& definition, const Tensor& input, TensorList per_result,
                  std::optional<double> number = {}) const;

 private:
  Dims shape_;
  DimMask mask_;
  std::int64_t count_ = 1;
  Dims kept_shape_;
  Dims kept_strides_;
  Dims result_shape_;
  Dims positions_;
};

void require_float(OpName op, DType dtype);
/// The dtype of a sum or a product.
DType accumulating_dtype(const Tensor& input, const DTypeOptions& options);

/// The first argument's value `x`, converted to the result's dtype as PyTorch does before it reduces.
jit::Expr converted_input(const launch::RecipeBuilder& builder, const jit::Expr& x);
inline jit::Expr wide_value(const launch::RecipeBuilder& builder, int argument) {
  return cast(builder.value(argument), jit::Type::f64);
}

/// Records, if need be, that the elements which equal a result share its gradient. With `finds_nan`, NaN
/// counts as equal to itself.
void share_among_equals(OpName op, const Reduction& reduction, const Tensor& input, const Tensor& result,
                        bool finds_nan);

extern const launch::Definition sum_definition;
extern const launch::Definition amax_definition;

}  // namespace kiln::ops
